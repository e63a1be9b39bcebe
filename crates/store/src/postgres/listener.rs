//! Hears of other processes' commits: by `LISTEN` where that works, and by polling where it does not.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, sleep_until};
use winddown_core::store::{Key, MAX_KEYS, StoreError, Version};

use super::link::Event;
use super::queue::Queue;
use crate::hints::Waiters;
use crate::support::{lock, new_session_id};

/// As in the schema.
const CHANNEL: &str = "winddown";
/// Polls start fast and thin out, so that they add about an eighth to a wait and little to an idle fleet.
const POLL_PAUSE_DIVISOR: u32 = 8;
const MIN_POLL_PAUSE: Duration = Duration::from_millis(20);
const MAX_POLL_PAUSE: Duration = Duration::from_secs(5);
const MEAN_RETRY_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Listener {
    reads: Queue,
    commits: Queue,
    waiters: Arc<Waiters>,
    newest_wait: Mutex<Instant>,
    new_wait: Notify,
}

impl Listener {
    pub(super) fn new(reads: Queue, commits: Queue, waiters: Arc<Waiters>) -> Self {
        Self { reads, commits, waiters, newest_wait: Mutex::new(Instant::now()), new_wait: Notify::new() }
    }

    pub(super) async fn changed(&self, key: &Key, seen: Option<Version>) {
        let look = async {
            if self.waiters.is_confirmed(key, seen) {
                return Ok(seen);
            }
            *lock(&self.newest_wait) = Instant::now();
            self.new_wait.notify_one();
            let entry = self.reads.read(std::slice::from_ref(key)).await?.pop().flatten();
            Ok::<_, StoreError>(entry.map(|entry| entry.version))
        };
        self.waiters.wait(key, seen, look).await;
    }

    /// `events` are those of the connection that reads.
    pub(super) async fn run(self: Arc<Self>, mut events: UnboundedReceiver<Event>) {
        // Every notification wakes every listener, so a process that never waits does not listen.
        self.new_wait.notified().await;
        loop {
            tokio::select! {
                () = async { while self.subscribe(&mut events).await.is_none() { pause().await } } => {}
                never = self.poll() => match never {},
            }
            self.waiters.forget_confirmed();
            // If this fails the connection ends, and all starts again.
            let _ = self.look_at_all().await;
            while let Some(Event::Notified { notification, .. }) = events.recv().await {
                if let [directory, name, version] = notification.payload().split(' ').collect::<Vec<_>>()[..] {
                    self.waiters.observe(&Key::new(directory, name), version.parse().ok().map(Version::from_raw));
                }
            }
            self.waiters.forget_confirmed();
        }
    }

    /// Listens, once a probe from the other connection has shown that this works. Behind a pooler
    /// in transaction mode it waits for ever: nothing reaches a client between its statements.
    async fn subscribe(&self, events: &mut UnboundedReceiver<Event>) -> Option<()> {
        while events.try_recv().is_ok() {}
        let probe = format!("winddown_{}", new_session_id());
        self.reads.query(&format!("LISTEN {probe}"), Vec::new()).await.ok()?;
        loop {
            self.commits.query(&format!("NOTIFY {probe}"), Vec::new()).await.ok()?;
            match events.recv().await? {
                Event::Notified { notification, while_idle: true } if notification.channel() == probe => break,
                Event::Notified { .. } => sleep(MIN_POLL_PAUSE).await,
                Event::Closed => return None,
            }
        }
        self.reads.query(&format!("LISTEN {CHANNEL}"), Vec::new()).await.ok().map(drop)
    }

    async fn poll(&self) -> Infallible {
        let mut last_poll = Instant::now();
        loop {
            let waited = last_poll.duration_since(*lock(&self.newest_wait));
            let due = last_poll + (waited / POLL_PAUSE_DIVISOR).clamp(MIN_POLL_PAUSE, MAX_POLL_PAUSE);
            tokio::select! {
                biased;
                () = sleep_until(due) => {}
                () = self.new_wait.notified() => continue,
            }
            if self.look_at_all().await.is_err() {
                pause().await;
            }
            last_poll = Instant::now();
        }
    }

    async fn look_at_all(&self) -> Result<(), StoreError> {
        for keys in self.waiters.keys().chunks(MAX_KEYS) {
            for (key, entry) in keys.iter().zip(self.reads.read(keys).await?) {
                self.waiters.observe(key, entry.map(|entry| entry.version));
            }
        }
        Ok(())
    }
}

async fn pause() {
    sleep(MEAN_RETRY_PAUSE.mul_f64(0.5 + fastrand::f64())).await;
}
