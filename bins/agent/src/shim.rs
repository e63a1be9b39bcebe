//! Being an OCF agent, which is what a shim's `#!` line asks for.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use winddown_app::{CommonArgs, Loader, Telemetry, note, print};
use winddown_core::text::printable;
use winddown_ocf::{Answer, Shim, Surroundings};

use crate::answer::{end_after, give};
use crate::history::Record;
use crate::settings::{Settings, profiles, state_directory};
use crate::stop::FLUSH_TIME;

pub(crate) fn run(path: &Path, arguments: Vec<OsString>) -> ExitCode {
    match Shim::open(path, arguments) {
        Ok(shim) if shim.action() == "meta-data" => give(|| tell(&shim.meta_data())),
        Ok(shim) => act(&shim),
        Err(answer) => give(|| tell(&answer)),
    }
}

fn act(shim: &Shim) -> ExitCode {
    if let Some(last_moment) = shim.last_moment() {
        end_after(last_moment.saturating_duration_since(Instant::now()), |why| tell(&Answer::failure(why)));
    }
    let config = Loader::<Settings>::new(&CommonArgs::default()).load_leniently();
    let telemetry = Telemetry::start(&config);
    let (profiles, state_directory) = (profiles(&config), state_directory(&config));
    let surroundings =
        Surroundings { profiles: &profiles, state_directory: &state_directory, mistakes: config.skipped() };
    let answer = telemetry.root_span(shim.action()).in_scope(|| shim.answer(&surroundings));

    let record = answer.climb.as_ref().map(|climb| Record::of(shim.resource(), climb));
    if let Some(record) = &record {
        tracing::info!(resource = %printable(shim.resource()), action = %shim.action(), "{}", printable(&record.message));
    }
    let code = give(|| tell(&answer));
    record.inspect(|record| record.keep(&config));
    telemetry.finish(FLUSH_TIME);
    code
}

fn tell(answer: &Answer) -> i32 {
    let printed = answer.output.as_ref().map_or(Ok(()), |output| print(output.trim_end()));
    answer.reason.iter().for_each(note);
    if printed.is_ok() { answer.code } else { 1 }
}
