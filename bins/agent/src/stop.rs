//! `stop` and `run`, for services outside Pacemaker.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;
use std::time::Duration;

use winddown_app::{Exit, Failure, Loader, Telemetry, print, print_json};
use winddown_core::ladder::{Ladder, climb};
use winddown_core::text::printable;
use winddown_ocf::{ProfileError, Profiles};
use winddown_process::{
    Command, Pidfile, ProcessError, Tree, count_stop, supervise, survives_its_leader, warn_if_shrunk,
};

use crate::answer::{end_after, give};
use crate::cli::{self, Climbing, Subject};
use crate::history::{Outcome, Record};
use crate::settings::{Config, Settings, profiles};

/// How long a collector may delay the answer to whoever waits for a stop.
pub(crate) const FLUSH_TIME: Duration = Duration::from_millis(100);

/// With a shorter timeout, a loaded machine would look stuck.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) fn stop(arguments: &cli::Stop, loader: Loader<Settings>) -> Result<ExitCode, Failure> {
    let timeout = arguments.climbing.limits.timeout;
    end_after(timeout.max(LEAST_PATIENCE), |why| Failure::failed(why).report() as i32);
    // A mistake in the configuration must not keep a service from stopping.
    let config = &loader.load_leniently();
    let telemetry = Telemetry::start(config);
    let ladder = match ladder(&arguments.climbing, &profiles(config)) {
        Ok(ladder) if config.skipped().is_empty() => Ok(ladder),
        Err(error @ ProfileError::File { .. }) => ladder(&arguments.climbing, &Profiles::built_in())
            .inspect(|_| {
                tracing::warn!("{}; using the built-in profile's lossless rungs", printable(&error.to_string()))
            })
            .map_or(Err(error), |ladder| Ok(ladder.lossless())),
        other => other.map(Ladder::lossless),
    };
    let ladder = ladder.map_err(Failure::usage)?;
    let record = telemetry.root_span("stop").in_scope(|| stop_subject(&arguments.subject, &ladder, timeout))?;
    let code = give(|| tell(&record, arguments).unwrap_or_else(|failure| failure.report()) as i32);
    record.keep(config);
    telemetry.finish(FLUSH_TIME);
    Ok(code)
}

fn tell(record: &Record, arguments: &cli::Stop) -> Result<Exit, Failure> {
    let has_failed =
        record.result == Outcome::Failed || (record.result == Outcome::Unverified && arguments.must_verify);
    if arguments.json {
        print_json(record)?;
    } else if !has_failed {
        print(printable(&record.message))?;
    }
    if has_failed { Err(Failure::failed(&record.message)) } else { Ok(Exit::Done) }
}

fn stop_subject(subject: &Subject, ladder: &Ladder, timeout: Duration) -> Result<Record, Failure> {
    let (service, found) = match (&subject.pidfile, subject.pid.unwrap_or_default()) {
        (Some(path), _) => (path.display().to_string(), Pidfile::read(path)),
        (None, pid) => (format!("pid {pid}"), Pidfile::of_pid(pid)),
    };
    let (result, message) = match found.map_err(failure)? {
        Pidfile::Live(main) => {
            let mut tree = Tree::new().with_main(main).map_err(failure)?;
            let climb = runtime()?.block_on(climb(ladder, &mut tree, timeout));
            count_stop(&climb);
            return Ok(Record::of(&service, &climb));
        }
        Pidfile::Dead(pid) => match Pidfile::left_behind(subject.pidfile.as_deref(), pid).map_err(failure)?.first() {
            Some(orphan) => (Outcome::Failed, format!("not stopped: {}", survives_its_leader(*orphan))),
            None => (Outcome::AlreadyStopped, format!("already stopped: no process has pid {pid}")),
        },
        Pidfile::Stale(process) => {
            let pid = process.pid();
            (
                Outcome::Unverified,
                format!("unverified: the pidfile is stale; pid {pid} started after it was written, and is left alone"),
            )
        }
        _ => (Outcome::Unverified, "unverified: the pidfile is missing or empty, so nothing was signalled".to_owned()),
    };
    Ok(Record::without_rungs(&service, result, message))
}

pub(crate) fn run(arguments: &cli::Run, config: &Config) -> Result<ExitCode, Failure> {
    let telemetry = Telemetry::start(config);
    let ladder = ladder(&arguments.climbing, &profiles(config)).map_err(Failure::usage)?;
    let (command, runtime) = (Command::new(&arguments.command), runtime()?);
    let supervising = supervise(&command, &ladder, arguments.climbing.limits.timeout);
    let ended = match telemetry.root_span("run").in_scope(|| runtime.block_on(supervising)) {
        Ok(ended) => ended,
        Err(error) => {
            // As a shell and `env` answer.
            let code = match &error {
                ProcessError::System { cause, .. } if cause.kind() == std::io::ErrorKind::NotFound => 127,
                ProcessError::System { cause, .. } if cause.kind() == std::io::ErrorKind::PermissionDenied => 126,
                _ => 1,
            };
            Failure::failed(error).report();
            return Ok(code.into());
        }
    };
    if let Some(climb) = &ended.climb {
        count_stop(climb);
        Record::of(&arguments.command.first().cloned().unwrap_or_default().to_string_lossy(), climb).keep(config);
    }
    telemetry.finish(FLUSH_TIME);
    if let Some(climb) = ended.climb.filter(|climb| climb.failure.is_some()) {
        return Err(Failure::failed(climb));
    }
    let code = ended.status.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
    Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}

fn ladder(climbing: &Climbing, profiles: &Profiles) -> Result<Ladder, ProfileError> {
    let ladder = profiles.process_ladder(&climbing.ladder, climbing.limits.max_rung.as_deref())?;
    warn_if_shrunk(&ladder, climbing.limits.timeout);
    Ok(ladder)
}

fn runtime() -> Result<tokio::runtime::Runtime, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Failure::failed(format!("cannot start a runtime: {error}")))
}

fn failure(error: ProcessError) -> Failure {
    if matches!(error, ProcessError::System { .. }) { Failure::failed(error) } else { Failure::usage(error) }
}
