//! The thread that reads, and that notices other processes' commits.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rusqlite::{Connection, OptionalExtension};
use winddown_core::store::{Entry, Key, MAX_LISTING, Version};

use crate::hints::Waiters;

/// How often to look for commits while someone waits. A look reads one counter in shared memory.
const HINT_INTERVAL: Duration = Duration::from_millis(10);

pub(super) type Job = Box<dyn FnOnce(&Connection) + Send>;

/// Runs until the store is dropped.
pub(super) fn serve(connection: &Connection, jobs: &Receiver<Job>, waiters: &Waiters) {
    let mut last_look = Instant::now();
    let mut generation = None;
    loop {
        // A new waiter always sends a job, which ends the wait that has no timeout.
        let next = if waiters.is_empty() {
            jobs.recv().map_err(RecvTimeoutError::from)
        } else {
            jobs.recv_timeout(HINT_INTERVAL.saturating_sub(last_look.elapsed()))
        };
        match next {
            Ok(job) => job(connection),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if last_look.elapsed() >= HINT_INTERVAL {
            // A failed look loses only hints, and callers' own reads report the cause.
            generation = wake_if_changed(connection, waiters, generation).ok();
            last_look = Instant::now();
        }
    }
}

fn wake_if_changed(connection: &Connection, waiters: &Waiters, known: Option<i64>) -> rusqlite::Result<i64> {
    let generation = connection.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?;
    if known != Some(generation) {
        let _one_lock_for_all = connection.unchecked_transaction()?;
        for key in waiters.keys() {
            waiters.observe(&key, version(connection, &key)?);
        }
    }
    Ok(generation)
}

pub(super) fn version(connection: &Connection, key: &Key) -> rusqlite::Result<Option<Version>> {
    connection
        .prepare_cached("SELECT version FROM entries WHERE directory = ?1 AND name = ?2")?
        .query_row((key.directory(), key.name()), |row| row.get(0).map(Version::from_raw))
        .optional()
}

pub(super) fn entry(connection: &Connection, key: &Key) -> rusqlite::Result<Option<Entry>> {
    connection
        .prepare_cached("SELECT value, version FROM entries WHERE directory = ?1 AND name = ?2")?
        .query_row((key.directory(), key.name()), |row| Ok(Entry::new(row.get(0)?, Version::from_raw(row.get(1)?))))
        .optional()
}

pub(super) fn names(connection: &Connection, directory: &str) -> rusqlite::Result<Vec<String>> {
    connection
        .prepare_cached("SELECT name FROM entries WHERE directory = ?1 ORDER BY name")?
        .query_map([directory], |row| row.get(0))?
        .take(MAX_LISTING)
        .collect()
}
