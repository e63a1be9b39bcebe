//! The callers of one process that wait for keys to change.

use std::collections::HashMap;
use std::sync::Mutex;

use tokio::sync::oneshot;
use winddown_core::store::{Key, Operation, Transaction, Version};

use crate::support::lock;

/// Past this many, all are forgotten, which costs each a read.
const MAX_CONFIRMED: usize = 1024;

#[derive(Default)]
pub(crate) struct Waiters(Mutex<Table>);

#[derive(Default)]
struct Table {
    next_ticket: u64,
    by_key: HashMap<Key, Vec<Waiter>>,
    /// Versions that a wait has seen for itself, and that no hint has contradicted since.
    confirmed: HashMap<Key, Option<Version>>,
}

/// Dropping a waiter wakes its caller.
struct Waiter {
    ticket: u64,
    seen: Option<Version>,
    _wake: oneshot::Sender<()>,
}

/// Takes a waiter out of the table when its call ends or is cancelled.
struct Registration<'a> {
    waiters: &'a Waiters,
    key: &'a Key,
    ticket: u64,
}

impl Registration<'_> {
    fn confirm(&self, version: Option<Version>) {
        let mut table = lock(&self.waiters.0);
        // A waiter that is gone was woken by a hint, which may be newer than its look.
        if table.by_key.get(self.key).is_some_and(|waiters| waiters.iter().any(|waiter| waiter.ticket == self.ticket)) {
            if table.confirmed.len() >= MAX_CONFIRMED {
                table.confirmed.clear();
            }
            table.confirmed.insert(self.key.clone(), version);
        }
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        lock(&self.waiters.0).wake_where(self.key, |waiter| waiter.ticket == self.ticket);
    }
}

impl Waiters {
    /// Waits until `key` is known, or suspected, to have another version than `seen`.
    ///
    /// `look` fetches the current version. It runs after the waiter is in the table, so no change
    /// falls between the two. If it fails the wait goes on: to return would make callers spin.
    pub(crate) async fn wait<E>(
        &self,
        key: &Key,
        seen: Option<Version>,
        look: impl Future<Output = Result<Option<Version>, E>>,
    ) {
        let (wake, woken) = oneshot::channel();
        let registration = {
            let mut table = lock(&self.0);
            table.next_ticket += 1;
            let ticket = table.next_ticket;
            table.by_key.entry(key.clone()).or_default().push(Waiter { ticket, seen, _wake: wake });
            Registration { waiters: self, key, ticket }
        };
        let differs = async {
            let Ok(current) = look.await else { return false };
            if current == seen {
                registration.confirm(seen);
            }
            current != seen
        };
        tokio::select! {
            _ = woken => {}
            true = differs => {}
        }
    }

    /// Whether a backend that hears of all changes may skip the look. An idle worker asks about
    /// the same version again and again.
    pub(crate) fn is_confirmed(&self, key: &Key, version: Option<Version>) -> bool {
        lock(&self.0).confirmed.get(key) == Some(&version)
    }

    /// For when changes may have gone unheard.
    pub(crate) fn forget_confirmed(&self) {
        lock(&self.0).confirmed.clear();
    }

    /// The keys that someone waits for.
    pub(crate) fn keys(&self) -> Vec<Key> {
        lock(&self.0).by_key.keys().cloned().collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.0).by_key.is_empty()
    }

    /// Wakes those who saw another version of `key` than `current`.
    pub(crate) fn observe(&self, key: &Key, current: Option<Version>) {
        let mut table = lock(&self.0);
        table.wake_where(key, |waiter| waiter.seen != current);
        if table.confirmed.get(key).is_some_and(|confirmed| *confirmed != current) {
            table.confirmed.remove(key);
        }
    }

    /// Wakes those whose keys a transaction wrote, given the versions of its puts.
    pub(crate) fn observe_commit(&self, transaction: &Transaction, versions: &[Version]) {
        let mut versions = versions.iter().copied();
        for operation in transaction.operations() {
            match operation {
                Operation::Put(key, ..) => self.observe(key, versions.next()),
                Operation::Delete(key, _) => self.observe(key, None),
                Operation::Check(..) => {}
            }
        }
    }
}

impl Table {
    fn wake_where(&mut self, key: &Key, is_due: impl Fn(&Waiter) -> bool) {
        let Some(waiters) = self.by_key.get_mut(key) else { return };
        waiters.retain(|waiter| !is_due(waiter));
        if waiters.is_empty() {
            self.by_key.remove(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::poll;

    use super::*;

    #[tokio::test]
    async fn a_failed_look_keeps_waiting_and_a_cancelled_wait_leaves_nothing() {
        let (waiters, key) = (Waiters::default(), Key::new("a", "b"));
        let mut wait = Box::pin(waiters.wait(&key, None, async { Err(()) }));
        assert!(poll!(&mut wait).is_pending());
        waiters.observe(&key, None);
        assert!(poll!(&mut wait).is_pending());
        drop(wait);
        assert!(waiters.is_empty());
    }
}
