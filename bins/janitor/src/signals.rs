//! TERM and INT, which ask for a clean stop.

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use winddown_app::Failure;

pub(crate) struct Stop(watch::Receiver<bool>);

impl Stop {
    /// Takes both signals over. Until then they end the process, as they should at a prompt.
    pub(crate) fn listen() -> Result<Self, Failure> {
        let mut terminate = signal(SignalKind::terminate()).map_err(Failure::failed)?;
        let mut interrupt = signal(SignalKind::interrupt()).map_err(Failure::failed)?;
        let (sender, receiver) = watch::channel(false);
        tokio::spawn(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            sender.send_replace(true);
        });
        Ok(Self(receiver))
    }

    pub(crate) async fn asked(&self) {
        let _ = self.0.clone().wait_for(|asked| *asked).await;
    }

    /// Runs `work` to its end, unless a stop is asked for first.
    pub(crate) async fn unless_asked<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        unless(self.asked(), work).await
    }
}

/// Runs `work` to its end, unless `ended` returns first.
pub(crate) async fn unless<T>(ended: impl Future<Output = ()>, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        () = ended => None,
        done = work => Some(done),
    }
}
