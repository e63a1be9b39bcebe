//! The callers of one process that wait for keys to change.

use std::collections::HashMap;
use std::sync::Mutex;

use tokio::sync::oneshot;
use winddown_core::store::{Key, Operation, Transaction, Version};

use crate::support::lock;

#[derive(Default)]
pub(crate) struct Waiters(Mutex<Table>);

#[derive(Default)]
struct Table {
    next_ticket: u64,
    by_key: HashMap<Key, Vec<Waiter>>,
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

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.waiters.wake_where(self.key, |waiter| waiter.ticket == self.ticket);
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
        let _registration = {
            let mut table = lock(&self.0);
            table.next_ticket += 1;
            let ticket = table.next_ticket;
            table.by_key.entry(key.clone()).or_default().push(Waiter { ticket, seen, _wake: wake });
            Registration { waiters: self, key, ticket }
        };
        let differs = async { look.await.is_ok_and(|current| current != seen) };
        tokio::select! {
            _ = woken => {}
            true = differs => {}
        }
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
        self.wake_where(key, |waiter| waiter.seen != current);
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

    fn wake_where(&self, key: &Key, is_due: impl Fn(&Waiter) -> bool) {
        let mut table = lock(&self.0);
        let Some(waiters) = table.by_key.get_mut(key) else { return };
        waiters.retain(|waiter| !is_due(waiter));
        if waiters.is_empty() {
            table.by_key.remove(key);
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
