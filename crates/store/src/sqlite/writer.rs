//! The thread that commits.

use std::sync::mpsc::Receiver;

use rusqlite::Connection;
use tokio::sync::oneshot;
use winddown_core::store::{Commit, Operation, StoreError, Transaction, Version};

use super::database::Database;
use super::reader;
use crate::hints::Waiters;
use crate::support::first_version;

/// Bounds how long other processes wait for the write lock.
const MAX_GROUP: usize = 128;

pub(super) struct Job {
    pub(super) transaction: Transaction,
    pub(super) reply: oneshot::Sender<Result<Commit, StoreError>>,
}

/// Runs until the store is dropped.
pub(super) fn serve(database: &Database, connection: &Connection, jobs: &Receiver<Job>, waiters: &Waiters) {
    while let Ok(first) = jobs.recv() {
        let queued = std::iter::once(first).chain(jobs.try_iter());
        let group: Vec<_> = queued.filter(|job| !job.reply.is_closed()).take(MAX_GROUP).collect();
        match commit_group(connection, &group) {
            Ok(outcomes) => {
                for (job, outcome) in group.into_iter().zip(outcomes) {
                    if let Commit::Applied(versions) = &outcome {
                        waiters.observe_commit(&job.transaction, versions);
                    }
                    let _ = job.reply.send(Ok(outcome));
                }
            }
            Err(error) => {
                // After some errors SQLite has rolled back already, and refuses to do so again.
                let _ = connection.execute_batch("ROLLBACK");
                let error = database.explain(&error);
                for job in group {
                    let _ = job.reply.send(Err(error.clone()));
                }
            }
        }
    }
}

fn commit_group(connection: &Connection, group: &[Job]) -> rusqlite::Result<Vec<Commit>> {
    connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
    let outcomes = group.iter().map(|job| apply(connection, &job.transaction)).collect::<Result<_, _>>()?;
    connection.prepare_cached("COMMIT")?.execute([])?;
    Ok(outcomes)
}

/// Checks every key before it writes any, so a conflict leaves nothing to undo.
fn apply(connection: &Connection, transaction: &Transaction) -> rusqlite::Result<Commit> {
    let mut found = Vec::with_capacity(transaction.operations().len());
    for operation in transaction.operations() {
        let current = reader::version(connection, operation.key())?;
        if !operation.expectation().is_met_by(current) {
            return Ok(Commit::Conflict);
        }
        found.push(current);
    }
    let mut versions = Vec::new();
    for (operation, current) in transaction.operations().iter().zip(found) {
        match operation {
            Operation::Put(key, _, value) => {
                let (statement, version) = match current {
                    None => ("INSERT INTO entries VALUES (?1, ?2, ?3, ?4)", first_version()),
                    Some(old) => (
                        "UPDATE entries SET version = ?3, value = ?4 WHERE directory = ?1 AND name = ?2",
                        Version::from_raw(old.to_raw().wrapping_add(1)),
                    ),
                };
                connection.prepare_cached(statement)?.execute((
                    key.directory(),
                    key.name(),
                    version.to_raw(),
                    value,
                ))?;
                versions.push(version);
            }
            Operation::Delete(key, _) => {
                connection
                    .prepare_cached("DELETE FROM entries WHERE directory = ?1 AND name = ?2")?
                    .execute((key.directory(), key.name()))?;
            }
            Operation::Check(..) => {}
        }
    }
    Ok(Commit::Applied(versions))
}
