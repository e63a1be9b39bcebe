//! The checks that every [`CoordinationStore`] passes, whatever its backend.
//!
//! Each function takes two separately opened handles on one store, standing for two workers. It
//! works in directories of its own, removes them, and panics at the first broken guarantee.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a failed check is a failed test")]

mod keys;
mod races;
mod sessions;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use winddown_core::store::{Commit, CoordinationStore, Entry, Expect, Key, MAX_KEYS, Transaction, Version};

use crate::support::new_session_id;

/// Far more than anything takes, even on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Checks every guarantee of the trait, once with the backend's hints and once with all of them lost.
pub async fn run(first: Arc<dyn CoordinationStore>, second: Arc<dyn CoordinationStore>) {
    for uses_hints in [true, false] {
        macro_rules! check {
            ($($case:path),* $(,)?) => {$(
                let pair = Pair::new(&first, &second, uses_hints);
                $case(&pair).await;
                pair.clear().await;
            )*};
        }
        check!(
            keys::values_come_back_as_written_and_in_the_order_asked,
            keys::every_expectation_is_enforced,
            keys::a_conflict_applies_nothing,
            keys::a_listing_is_in_byte_order_and_of_one_directory,
            keys::a_repeated_commit_conflicts_and_its_token_tells_why,
            keys::requests_at_the_limits_work,
            keys::requests_past_the_limits_are_invalid,
            races::one_of_many_creators_wins,
            races::no_increment_is_lost,
            races::a_check_holds_until_its_commit_applies,
            races::commits_in_opposite_orders_do_not_deadlock,
            races::a_directory_may_be_emptied_and_refilled_at_once,
            races::a_cancelled_commit_is_all_or_nothing,
            races::two_workers_take_turns,
            sessions::a_session_lives_until_it_is_closed_or_dropped,
            sessions::an_id_that_was_never_issued_is_dead,
        );
    }
}

/// Checks that hints do arrive while nothing fails. The trait does not promise this, but without
/// it every hand-over between workers waits for a timer.
pub async fn hints_arrive(first: Arc<dyn CoordinationStore>, second: Arc<dyn CoordinationStore>) {
    let pair = Pair::new(&first, &second, true);
    let key = pair.key("watched");
    for waiter in [&first, &second] {
        let mut seen = None;
        for step in ["create", "update", "delete"] {
            let mut transaction = Transaction::new();
            match step {
                "delete" => transaction.delete(key.clone(), seen),
                _ => transaction.put(key.clone(), seen.into(), step.into()),
            };
            let mut waits = Box::pin(join_all((0..20).map(|_| follow_hints(&**waiter, &key, seen))));
            // Waits that are given up must not take the hint from those that remain.
            let given_up = join_all((0..100).map(|_| waiter.changed(&key, seen)));
            let _ = tokio::time::timeout(10 * POLL_INTERVAL, async { tokio::join!(&mut waits, given_up) }).await;

            let now = applied(&*first, &transaction).await.first().copied();
            tokio::time::timeout(PATIENCE, waits).await.unwrap_or_else(|_| panic!("no hint of the {step}"));
            tokio::time::timeout(PATIENCE, waiter.changed(&key, seen)).await.expect("a stale version ends a wait");
            seen = now;
        }
    }
}

async fn follow_hints(store: &dyn CoordinationStore, key: &Key, seen: Option<Version>) {
    for _ in 0..5 {
        store.changed(key, seen).await;
        if get(store, key).await.map(|entry| entry.version) != seen {
            return;
        }
    }
    panic!("hints keep coming for a key that has not changed");
}

/// Two workers and a directory of their own.
struct Pair {
    first: Arc<dyn CoordinationStore>,
    second: Arc<dyn CoordinationStore>,
    directory: String,
    uses_hints: bool,
}

impl Pair {
    fn new(first: &Arc<dyn CoordinationStore>, second: &Arc<dyn CoordinationStore>, uses_hints: bool) -> Self {
        let directory = format!("conformance.{}", new_session_id());
        Self { first: first.clone(), second: second.clone(), directory, uses_hints }
    }

    fn key(&self, name: impl ToString) -> Key {
        Key::new(&self.directory, name.to_string())
    }

    /// The two workers in turn.
    fn worker(&self, index: usize) -> &dyn CoordinationStore {
        if index.is_multiple_of(2) { &*self.first } else { &*self.second }
    }

    async fn create(&self, key: &Key, value: &[u8]) -> Version {
        applied(&*self.first, Transaction::new().put(key.clone(), Expect::Absent, value.to_vec())).await[0]
    }

    async fn names(&self) -> Vec<String> {
        self.second.list(&self.directory).await.unwrap()
    }

    /// Waits as the engine does: for a hint or a timer, whichever comes first.
    async fn pause(&self, store: &dyn CoordinationStore, key: &Key, seen: Option<Version>) {
        tokio::select! {
            () = store.changed(key, seen), if self.uses_hints => {}
            () = tokio::time::sleep(POLL_INTERVAL) => {}
        }
    }

    async fn clear(&self) {
        for names in self.names().await.chunks(MAX_KEYS) {
            let mut transaction = Transaction::new();
            for name in names {
                transaction.delete(self.key(name), None);
            }
            applied(&*self.first, &transaction).await;
        }
        assert_eq!(self.names().await, [""; 0]);
    }
}

async fn get(store: &dyn CoordinationStore, key: &Key) -> Option<Entry> {
    store.read(std::slice::from_ref(key)).await.unwrap().remove(0)
}

async fn applied(store: &dyn CoordinationStore, transaction: &Transaction) -> Vec<Version> {
    match store.commit(transaction).await.unwrap() {
        Commit::Applied(versions) => versions,
        Commit::Conflict => panic!("a commit whose conditions held was refused"),
    }
}

async fn applies(store: &dyn CoordinationStore, transaction: &Transaction) -> bool {
    store.commit(transaction).await.unwrap() != Commit::Conflict
}
