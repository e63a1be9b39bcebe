//! Hints from one-shot watches, which outlive the waits that set them.
//!
//! Callers give up a wait at each tick of their timers. If every wait set a watch and took it down
//! again, an idle fleet would load the ensemble with nothing else.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;
use winddown_core::store::{Key, Version};
use zookeeper_client::Client;

use super::layout::{key_path, version_of};
use crate::support::lock;

/// How long a watch stays after its last waiter has left, at the least.
const LINGER: Duration = Duration::from_secs(30);
/// Past this many, the watches that nobody waits on are dropped.
const MAX_WATCHES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Setting,
    /// The version when the watch was set. The sender is dropped when it fires.
    Set(Option<Version>),
    Failed,
}

#[derive(Default)]
pub(super) struct Watches(Arc<Mutex<HashMap<Key, watch::Receiver<State>>>>);

impl Watches {
    /// Returns `false`, at once, if no watch could be set.
    pub(super) async fn changed(&self, client: Client, key: &Key, seen: Option<Version>) -> bool {
        let mut state = self.find_or_set(client, key, seen);
        let settled = state.wait_for(|state| *state != State::Setting).await.map(|state| *state);
        if settled.as_ref().is_ok_and(|state| *state == State::Set(seen)) {
            let _ = state.changed().await;
        }
        settled.is_ok_and(|state| state != State::Failed)
    }

    fn find_or_set(&self, client: Client, key: &Key, seen: Option<Version>) -> watch::Receiver<State> {
        let mut watches = lock(&self.0);
        // A caller that saw another version may be ahead of a watch whose event is on its way.
        let is_usable = |state: &&watch::Receiver<State>| {
            state.has_changed().is_ok() && [State::Setting, State::Set(seen)].contains(&state.borrow())
        };
        if let Some(state) = watches.get(key).filter(is_usable) {
            return state.clone();
        }
        if watches.len() >= MAX_WATCHES {
            watches.clear();
        }
        let (sender, state) = watch::channel(State::Setting);
        watches.insert(key.clone(), state.clone());
        let (table, key) = (Arc::downgrade(&self.0), key.clone());
        tokio::spawn(async move {
            keep_watch(client, &key, sender).await;
            if let Some(table) = table.upgrade() {
                let mut watches = lock(&table);
                if watches.get(&key).is_some_and(|state| state.has_changed().is_err()) {
                    watches.remove(&key);
                }
            }
        });
        state
    }
}

/// Returns when the watch has fired, its session has ended, or nobody wants it.
async fn keep_watch(client: Client, key: &Key, state: watch::Sender<State>) {
    let Ok((stat, watcher)) = client.check_and_watch_stat(&key_path(key)).await else {
        state.send_replace(State::Failed);
        return;
    };
    // A watch must not keep its session open.
    drop(client);
    state.send_replace(State::Set(stat.as_ref().map(version_of)));
    // The table holds one receiver, and each waiter another.
    let unwanted = async { while timeout(LINGER, state.closed()).await.is_err() && state.receiver_count() > 1 {} };
    tokio::select! {
        _ = watcher.changed() => {}
        () = unwanted => {}
    }
}
