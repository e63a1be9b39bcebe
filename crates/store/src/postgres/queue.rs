//! Calls wait here for their connection, and those that waited together leave as one statement.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio_postgres::Row;
use tokio_postgres::types::{FromSqlOwned, ToSql, Type};
use winddown_core::store::{Commit, Entry, Key, MAX_KEYS, StoreError, Transaction};

use super::link::Link;
use super::statements;
use crate::hints::Waiters;
use crate::support::{damaged, unavailable};

/// How many calls are taken at once, which bounds how long a session's renewal waits for its turn.
const MAX_ROUND: usize = 256;
/// Keeps one statement's values, and the time for which it holds its locks, small.
const MAX_GROUP_BYTES: usize = 1 << 20;

pub(super) type Parameter = (Box<dyn ToSql + Send + Sync>, Type);
type Reply<T> = oneshot::Sender<Result<T, StoreError>>;

enum Job {
    Read(Vec<Key>, Reply<Vec<Option<Entry>>>),
    Commit(Transaction, Reply<Commit>),
    Query(String, Vec<Parameter>, Reply<Vec<Row>>),
}

/// A handle on the task that owns a connection. A cancelled call cannot disturb that.
#[derive(Clone)]
pub(super) struct Queue(mpsc::UnboundedSender<Job>);

impl Queue {
    /// The task ends with the last handle.
    pub(super) fn start(mut link: Link, waiters: Arc<Waiters>) -> Self {
        let (queue, mut jobs) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let mut round = Vec::new();
            while jobs.recv_many(&mut round, MAX_ROUND).await > 0 {
                serve(&mut link, std::mem::take(&mut round), &waiters).await;
            }
        });
        Self(queue)
    }

    pub(super) async fn read(&self, keys: &[Key]) -> Result<Vec<Option<Entry>>, StoreError> {
        self.ask(|reply| Job::Read(keys.to_vec(), reply)).await
    }

    pub(super) async fn commit(&self, transaction: &Transaction) -> Result<Commit, StoreError> {
        self.ask(|reply| Job::Commit(transaction.clone(), reply)).await
    }

    pub(super) async fn query(&self, statement: &str, parameters: Vec<Parameter>) -> Result<Vec<Row>, StoreError> {
        self.ask(|reply| Job::Query(statement.to_owned(), parameters, reply)).await
    }

    /// Runs a statement that gives one value.
    pub(super) async fn value<T: FromSqlOwned>(
        &self,
        statement: &str,
        parameters: Vec<Parameter>,
    ) -> Result<T, StoreError> {
        statements::only_value(&self.query(statement, parameters).await?)
    }

    async fn ask<T>(&self, job: impl FnOnce(Reply<T>) -> Job) -> Result<T, StoreError> {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send(job(reply));
        answer.await.unwrap_or_else(|_| Err(unavailable("the task that talks to Postgres has stopped")))
    }
}

async fn serve(link: &mut Link, round: Vec<Job>, waiters: &Waiters) {
    // One attempt to connect answers for the whole round.
    let mut state = link.client().await.map(drop);
    let (mut reads, mut commits) = (Vec::new(), Vec::new());
    for job in round {
        match job {
            Job::Read(keys, reply) if !reply.is_closed() => reads.push((keys, reply)),
            Job::Commit(transaction, reply) if !reply.is_closed() => commits.push((transaction, reply)),
            Job::Query(statement, parameters, reply) if !reply.is_closed() => {
                let parameters: Vec<_> =
                    parameters.iter().map(|(value, kind)| (&**value as &(dyn ToSql + Sync), kind.clone())).collect();
                let _ = reply.send(unless_failed(&mut state, link.query(&statement, &parameters)).await);
            }
            _ => {}
        }
    }
    while !reads.is_empty() {
        let (requests, replies) = take_group(&mut reads, |keys| (keys.len(), 0));
        answer(replies, unless_failed(&mut state, statements::read(link, &requests)).await);
    }
    while !commits.is_empty() {
        let (transactions, replies) = take_group(&mut commits, statements::weight);
        let outcomes = unless_failed(&mut state, statements::commit(link, &transactions)).await;
        for (transaction, outcome) in transactions.iter().zip(outcomes.iter().flatten()) {
            if let Commit::Applied(versions) = outcome {
                waiters.observe_commit(transaction, versions);
            }
        }
        answer(replies, outcomes);
    }
}

/// After one call has found the server away, the rest of its round do not wait for it in turn.
async fn unless_failed<T>(
    state: &mut Result<(), StoreError>,
    call: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    state.clone()?;
    call.await.inspect_err(|error| *state = Err(unavailable(error.to_string())))
}

/// Takes the first job, and as many more as fit. `weight` is a job's keys and bytes.
fn take_group<Q, R>(jobs: &mut Vec<(Q, R)>, weight: impl Fn(&Q) -> (usize, usize)) -> (Vec<Q>, Vec<R>) {
    let (mut keys, mut bytes) = (0, 0);
    let fitting = jobs.iter().map(|(request, _)| weight(request)).take_while(|(more_keys, more_bytes)| {
        (keys, bytes) = (keys + more_keys, bytes + more_bytes);
        keys <= MAX_KEYS && bytes <= MAX_GROUP_BYTES
    });
    let count = fitting.count().max(1);
    jobs.drain(..count).unzip()
}

fn answer<T>(replies: Vec<Reply<T>>, answers: Result<Vec<T>, StoreError>) {
    let mut answers = answers.map(Vec::into_iter);
    for reply in replies {
        let _ = reply.send(match &mut answers {
            Ok(answers) => answers.next().ok_or_else(|| damaged("Postgres left a call unanswered")),
            Err(error) => Err(error.clone()),
        });
    }
}
