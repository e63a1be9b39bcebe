//! Answering the caller once, and in time whatever is stuck.

use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::Duration;

static ANSWERED: OnceLock<i32> = OnceLock::new();

/// Runs `answer`, which prints and gives the exit code, unless an answer has been given. Only the first counts.
pub(crate) fn give(answer: impl FnOnce() -> i32) -> ExitCode {
    u8::try_from(*ANSWERED.get_or_init(answer)).map_or(ExitCode::FAILURE, ExitCode::from)
}

/// Ends the program after `time`, with the answer that was given or else with `failure`. A read from a
/// dead mount cannot be cancelled, and a write to a dead disk must not undo a good stop.
pub(crate) fn end_after(time: Duration, failure: fn(&'static str) -> i32) {
    let watch = move || {
        std::thread::sleep(time);
        std::process::exit(*ANSWERED.get_or_init(|| failure("no answer in time: a call to the system is stuck")));
    };
    // Without a thread, every other bound still holds.
    let _ = std::thread::Builder::new().spawn(watch);
}
