//! The record of recent stops, a JSON document a line, and `history`.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use winddown_app::{Failure, print, print_json, table};
use winddown_core::ladder::Climb;
use winddown_core::text::{format_duration, printable};

use crate::cli;
use crate::settings::{Config, state_directory};

const VERSION: u64 = 1;
const CURRENT: &str = "history.jsonl";
const PREVIOUS: &str = "history.1.jsonl";
/// Past this the current file replaces the previous one. It holds a few thousand stops.
const LARGEST_FILE: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Stopped,
    AlreadyStopped,
    /// There was no process to go by, so nothing was signalled and nothing is known.
    Unverified,
    Failed,
}

/// One stop. It is also what `stop --json` prints.
#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Record {
    version: u64,
    time: String,
    service: String,
    pub(crate) result: Outcome,
    rung: Option<String>,
    took_ms: u128,
    rungs: Vec<RungRecord>,
    pub(crate) message: String,
}

#[derive(Debug, Deserialize, Serialize)]
struct RungRecord {
    name: String,
    result: String,
    took_ms: u128,
    share_ms: u128,
}

impl Record {
    pub(crate) fn without_rungs(service: &str, result: Outcome, message: String) -> Self {
        let (time, service) = (humantime::format_rfc3339_seconds(SystemTime::now()).to_string(), service.to_owned());
        Self { version: VERSION, time, service, result, rung: None, took_ms: 0, rungs: Vec::new(), message }
    }

    pub(crate) fn of(service: &str, climb: &Climb) -> Self {
        let result = match (&climb.failure, climb.reached()) {
            (Some(_), _) => Outcome::Failed,
            (None, Some(_)) => Outcome::Stopped,
            (None, None) => Outcome::AlreadyStopped,
        };
        let rungs = climb.attempts.iter().map(|attempt| RungRecord {
            name: attempt.rung.clone(),
            result: attempt.ending.word().to_owned(),
            took_ms: attempt.took.as_millis(),
            share_ms: attempt.share.as_millis(),
        });
        Self {
            rung: climb.reached().map(str::to_owned),
            took_ms: climb.took.as_millis(),
            rungs: rungs.collect(),
            ..Self::without_rungs(service, result, climb.to_string())
        }
    }

    /// Adds it to the history if it can: a stop does not fail for want of a record.
    pub(crate) fn keep(&self, config: &Config) {
        let directory = state_directory(config);
        if let Err(error) = self.append(&directory) {
            tracing::warn!("the stop is not in the history: cannot write in {}: {error}", directory.display());
        }
    }

    fn append(&self, directory: &Path) -> io::Result<()> {
        std::fs::create_dir_all(directory)?;
        let path = directory.join(CURRENT);
        let mut file = std::fs::File::options().create(true).append(true).open(&path)?;
        // One write keeps concurrent stops apart, and the first newline ends a line that a crash tore.
        file.write_all(format!("\n{}\n", serde_json::to_string(self)?).as_bytes())?;
        let is_full = |metadata: std::fs::Metadata| metadata.len() > LARGEST_FILE;
        // Of two stops that both find it full, the second must not rotate the new file.
        if is_full(file.metadata()?) && file.try_lock().is_ok() && path.metadata().is_ok_and(is_full) {
            std::fs::rename(&path, directory.join(PREVIOUS))?;
        }
        Ok(())
    }
}

fn read(directory: &Path) -> Result<Vec<Record>, Failure> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    let mut records = Vec::new();
    for path in [PREVIOUS, CURRENT].map(|name| directory.join(name)) {
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            read => read.map_err(|error| Failure::failed(format!("cannot read {}: {error}", path.display())))?,
        };
        for line in bytes.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
            if let Ok(Versioned { version }) = serde_json::from_slice(line)
                && version > VERSION
            {
                let path = path.display();
                return Err(Failure::failed(format!(
                    "{path} has records of format {version}; this release reads {VERSION}"
                )));
            }
            match serde_json::from_slice(line) {
                Ok(record) => records.push(record),
                Err(error) => tracing::warn!("skipped a damaged record in {}: {error}", path.display()),
            }
        }
    }
    Ok(records)
}

pub(crate) fn show(arguments: &cli::History, config: &Config) -> Result<(), Failure> {
    let mut records = read(&state_directory(config))?;
    records.retain(|record| arguments.service.as_ref().is_none_or(|service| *service == record.service));
    let records = &records[records.len().saturating_sub(arguments.last)..];
    if arguments.json {
        return print_json(&serde_json::json!({"stops": records}));
    }
    if records.is_empty() {
        let of = arguments.service.as_ref().map(|service| format!(" of `{}`", printable(service))).unwrap_or_default();
        return print(format_args!("No stop{of} is on record."));
    }
    let rows = records.iter().map(|record| {
        let took = format_duration(Duration::from_millis(record.took_ms.try_into().unwrap_or(u64::MAX)));
        let rung = record.rung.clone().unwrap_or_else(|| "-".to_owned());
        let result = if record.result == Outcome::Stopped { "stopped".to_owned() } else { record.message.clone() };
        [record.time.clone(), record.service.clone(), rung, took, result]
    });
    print(table(["TIME", "SERVICE", "RUNG", "TOOK", "RESULT"], rows))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(message: &str) -> Record {
        Record::without_rungs("db", Outcome::AlreadyStopped, message.to_owned())
    }

    #[test]
    fn a_torn_line_costs_no_other_record_and_a_newer_format_is_refused_by_name() {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join(CURRENT), "{\"version\":1,\"ti").unwrap();
        record("kept").append(directory.path()).unwrap();
        assert_eq!(read(directory.path()).unwrap()[0].message, "kept");
        std::fs::write(directory.path().join(PREVIOUS), "{\"version\":2}\n").unwrap();
        assert!(read(directory.path()).unwrap_err().to_string().contains("format 2"));
    }

    #[test]
    fn the_history_is_bounded_and_keeps_the_latest() {
        let directory = tempfile::tempdir().unwrap();
        for index in 0..9 {
            record(&index.to_string().repeat(400_000)).append(directory.path()).unwrap();
        }
        let kept: String = read(directory.path()).unwrap().iter().map(|record| &record.message[..1]).collect();
        assert_eq!(kept, "678");
    }
}
