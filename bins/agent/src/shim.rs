//! Being an OCF agent, which is what a shim's `#!` line asks for.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::Instant;

use winddown_app::{CommonArgs, Loader, Telemetry, note, print};
use winddown_core::text::printable;
use winddown_ocf::{Answer, Shim, Surroundings};

use crate::history::Record;
use crate::settings::{Settings, profiles, state_directory};
use crate::stop::FLUSH_TIME;

/// The code of the answer that was given. Only the first counts.
static ANSWERED: OnceLock<i32> = OnceLock::new();

pub(crate) fn run(path: &Path, arguments: Vec<OsString>) -> ExitCode {
    let code = match Shim::open(path, arguments) {
        Ok(shim) if shim.action() == "meta-data" => give(&shim.meta_data()),
        Ok(shim) => act(&shim),
        Err(answer) => give(&answer),
    };
    u8::try_from(code).map_or(ExitCode::FAILURE, ExitCode::from)
}

fn act(shim: &Shim) -> i32 {
    if let Some(last_moment) = shim.last_moment() {
        answer_anyway_at(last_moment);
    }
    let config = Loader::<Settings>::new(&CommonArgs::default()).load_leniently();
    let telemetry = Telemetry::start(&config);
    let (profiles, state_directory) = (profiles(&config), state_directory(&config));
    let surroundings =
        Surroundings { profiles: &profiles, state_directory: &state_directory, mistakes: config.skipped() };
    let answer = telemetry.root_span(shim.action()).in_scope(|| shim.answer(&surroundings));

    let record = answer.stop.as_ref().map(|stop| Record::of(&stop.service, &stop.climb));
    if let Some(record) = &record {
        tracing::info!(resource = %printable(shim.resource()), action = %shim.action(), "{}", printable(&record.message));
    }
    let code = give(&answer);
    record.inspect(|record| record.keep(&config));
    telemetry.finish(FLUSH_TIME);
    code
}

fn give(answer: &Answer) -> i32 {
    *ANSWERED.get_or_init(|| {
        let printed = answer.output.as_ref().map_or(Ok(()), |output| print(output.trim_end()));
        answer.reason.iter().for_each(note);
        if printed.is_ok() { answer.code } else { 1 }
    })
}

/// A read from a dead mount cannot be cancelled, and a write to a dead disk must not undo a good stop.
fn answer_anyway_at(last_moment: Instant) {
    let watch = move || {
        std::thread::sleep(last_moment.saturating_duration_since(Instant::now()));
        std::process::exit(give(&Answer::failure("no answer in time: a call to the system is stuck")));
    };
    // Without a thread, every other bound still holds.
    let _ = std::thread::Builder::new().spawn(watch);
}
