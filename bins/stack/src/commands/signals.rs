//! Ctrl-C, TERM and a full disk's signal.

use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use winddown_app::Failure;
use winddown_engine::Engine;

/// `timeout` signals its child and then the whole group. So soon, a second signal is no second wish.
const ECHO: Duration = Duration::from_millis(250);

/// Interrupts the engine at the first INT or TERM. It returns only at the second, to leave at once.
pub(super) async fn interrupt_on_signal(engine: &Engine) -> Failure {
    let (mut interrupt, mut terminate) = match (signal(SignalKind::interrupt()), signal(SignalKind::terminate())) {
        (Ok(interrupt), Ok(terminate)) => (interrupt, terminate),
        (Err(error), _) | (_, Err(error)) => return Failure::failed(format!("cannot handle signals: {error}")),
    };
    let mut next = async || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    next().await;
    tracing::info!("stopping: nothing new starts here, and what is done is being committed");
    engine.interrupt();
    let _ = tokio::time::timeout(ECHO, async {
        loop {
            next().await;
        }
    })
    .await;
    next().await;
    Failure::failed("interrupted twice; what was committed is kept, and the same command resumes")
}

/// By default a write past `ulimit -f` kills the process. With a handler it is an error like a full disk.
pub(super) fn survive_file_size_limit() -> Result<(), Failure> {
    signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw())).map(drop).map_err(Failure::failed)
}
