//! Ctrl-C, TERM and a full disk's signal.

use tokio::signal::unix::{SignalKind, signal};
use winddown_app::{Failure, note};
use winddown_engine::Engine;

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
    note("Stopping: nothing new starts, and what is done is being committed.");
    engine.interrupt();
    next().await;
    Failure::failed("interrupted twice; what was committed is kept, and the same command resumes")
}

/// By default a write past `ulimit -f` kills the process. With a handler it is an error like a full disk.
pub(super) fn survive_file_size_limit() -> Result<(), Failure> {
    signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw())).map(drop).map_err(Failure::failed)
}
