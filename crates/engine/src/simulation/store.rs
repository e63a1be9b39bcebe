//! A store in memory, and one process's unreliable link to it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use winddown_core::store::{
    Commit, Entry, Key, Operation, Session, SessionId, StoreError, StoreErrorKind, Transaction, Version,
};
use winddown_core::{CoordinationStore, async_trait};

use super::world::{Shared, World};
use crate::lock::lock;

pub(super) const TTL: Duration = Duration::from_secs(2);

/// A deliberate defect, to show that the checks would catch the real thing.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(super) enum Sabotage {
    #[default]
    None,
    /// Writes to lanes ignore their conditions.
    Fence,
    /// Writes to targets' ledgers ignore theirs.
    Limit,
    /// The plans do not declare the rate.
    Rate,
    /// The resources pay no heed to their pins.
    Identity,
    /// The resources do not undo their preparations.
    Release,
}

#[derive(Default)]
pub(super) struct Backend {
    pub keys: BTreeMap<Key, Entry>,
    pub expiries: BTreeMap<SessionId, Instant>,
    pub hints: Arc<tokio::sync::Notify>,
    pub sabotage: Sabotage,
    /// How often the open lanes have been listed.
    pub scans: usize,
}

impl Backend {
    pub(super) fn is_alive(&self, session: &SessionId) -> bool {
        self.expiries.get(session).is_some_and(|expiry| Instant::now() < *expiry)
    }

    /// The keys that hold text, for whoever looks into a failed run.
    pub(super) fn records(&self) -> String {
        let line = |(key, entry): (&Key, &Entry)| Some(format!("{key} {}\n", str::from_utf8(&entry.value).ok()?));
        self.keys
            .iter()
            .filter(|(key, _)| !key.name().starts_with("log-") && !key.name().starts_with("notes-"))
            .filter_map(line)
            .collect()
    }

    fn is_unguarded(&self, key: &Key) -> bool {
        let is_rewritten = self.keys.contains_key(key);
        match self.sabotage {
            Sabotage::Fence => is_rewritten && (key.name().starts_with("head-") || key.name().starts_with("log-")),
            Sabotage::Limit => is_rewritten && key.directory() == "targets",
            _ => false,
        }
    }
}

impl World {
    fn commit(&mut self, transaction: &Transaction) -> Commit {
        let store = &self.store;
        let holds = |operation: &Operation| {
            store.is_unguarded(operation.key())
                || operation.expectation().is_met_by(store.keys.get(operation.key()).map(|entry| entry.version))
        };
        if !transaction.operations().iter().all(holds) {
            return Commit::Conflict;
        }
        let mut versions = Vec::new();
        for operation in transaction.operations() {
            match operation {
                Operation::Put(key, _, value) => {
                    self.check_write(key, value);
                    // As on ZooKeeper, a key that is made again starts its versions again.
                    let version =
                        Version::from_raw(self.store.keys.get(key).map_or(0, |entry| entry.version.to_raw() + 1));
                    self.store.keys.insert(key.clone(), Entry::new(value.clone(), version));
                    versions.push(version);
                }
                Operation::Delete(key, _) => drop(self.store.keys.remove(key)),
                Operation::Check(..) => {}
            }
        }
        self.note_seal(transaction);
        if !transaction.is_quiet() && !self.misfortune(20) {
            self.store.hints.notify_waiters();
        }
        Commit::Applied(versions)
    }
}

#[derive(Default)]
pub(super) struct LinkState {
    pub is_crashed: bool,
    pub cut_until: Option<Instant>,
    /// Commits wait until then, while all else goes on.
    pub stalled_until: Option<Instant>,
    /// How long the answer to a commit is on its way, beyond the usual.
    pub answer_delay: Option<Duration>,
    pub session: Option<SessionId>,
    /// The next commit that makes a key with this beginning gets no answer, and is kept in `kept_back`.
    pub keeps_back: Option<&'static str>,
    pub kept_back: Option<Transaction>,
}

#[derive(Clone)]
pub(super) struct Link {
    pub world: Shared,
    pub state: Arc<Mutex<LinkState>>,
}

fn unavailable() -> StoreError {
    StoreError::new(StoreErrorKind::Unavailable, "the simulated store did not answer")
}

impl Link {
    fn is_up(&self) -> bool {
        let state = lock(&self.state);
        !state.is_crashed && state.cut_until.is_none_or(|until| Instant::now() >= until)
    }

    async fn travel(&self) -> Result<(), StoreError> {
        let latency = Duration::from_millis(lock(&self.world).random.u64(1..4));
        sleep(if self.is_up() { latency } else { latency * 100 }).await;
        if self.is_up() { Ok(()) } else { Err(unavailable()) }
    }

    async fn call<T>(&self, serve: impl FnOnce(&mut World) -> T) -> Result<T, StoreError> {
        self.travel().await?;
        let answer = serve(&mut lock(&self.world));
        self.travel().await.map(|()| answer)
    }
}

#[async_trait]
impl CoordinationStore for Link {
    async fn read(&self, keys: &[Key]) -> Result<Vec<Option<Entry>>, StoreError> {
        Key::validate_all(keys)?;
        self.call(|world| keys.iter().map(|key| world.store.keys.get(key).cloned()).collect()).await
    }

    async fn list(&self, directory: &str) -> Result<Vec<String>, StoreError> {
        let names = |world: &mut World| {
            world.store.scans += usize::from(directory == crate::stored::keys::WORK);
            let keys = world.store.keys.range(Key::new(directory, "")..).map(|(key, _)| key);
            keys.take_while(|key| key.directory() == directory).map(|key| key.name().to_owned()).collect()
        };
        self.call(names).await
    }

    async fn commit(&self, transaction: &Transaction) -> Result<Commit, StoreError> {
        transaction.validate().unwrap();
        let stalled_until = lock(&self.state).stalled_until;
        if let Some(until) = stalled_until {
            sleep_until(until).await;
        }
        let makes = |start: &mut &str| {
            transaction.operations().iter().any(|operation| operation.key().name().starts_with(*start))
        };
        if lock(&self.state).keeps_back.take_if(makes).is_some() {
            lock(&self.state).kept_back = Some(transaction.clone());
            return Err(unavailable());
        }
        let (is_held_up, loses_reply, delay, is_cut) = {
            let mut world = lock(&self.world);
            (
                world.misfortune(2),
                world.misfortune(5),
                Duration::from_millis(world.random.u64(1..6000)),
                world.random.bool(),
            )
        };
        if is_held_up && self.is_up() {
            // It lands long after its sender was told that it failed, and perhaps after a takeover.
            let (world, transaction) = (self.world.clone(), transaction.clone());
            tokio::spawn(async move {
                sleep(delay).await;
                lock(&world).commit(&transaction);
            });
            lock(&self.state).cut_until = is_cut.then(|| Instant::now() + delay);
            return Err(unavailable());
        }
        let outcome = self.call(|world| world.commit(transaction)).await?;
        let answer_delay = lock(&self.state).answer_delay;
        if let Some(delay) = answer_delay {
            sleep(delay).await;
        }
        if loses_reply { Err(unavailable()) } else { Ok(outcome) }
    }

    async fn open_session(&self, _: Duration) -> Result<Arc<dyn Session>, StoreError> {
        let trusted_until = Arc::new(Mutex::new(Instant::now() + TTL * 9 / 10));
        let open = |world: &mut World| {
            let id = SessionId::new(format!("s{}", world.store.expiries.len()));
            world.store.expiries.insert(id.clone(), Instant::now() + TTL);
            id
        };
        let session = Arc::new(Lease { id: self.call(open).await?, link: self.clone(), trusted_until });
        lock(&self.state).session = Some(session.id.clone());
        tokio::spawn(session.clone().renew());
        Ok(session)
    }

    async fn is_alive(&self, session: &SessionId) -> Result<bool, StoreError> {
        self.call(|world| world.store.is_alive(session)).await
    }

    async fn changed(&self, key: &Key, seen: Option<Version>) {
        let hints = lock(&self.world).store.hints.clone();
        while !self.is_up() || lock(&self.world).store.keys.get(key).map(|entry| entry.version) == seen {
            hints.notified().await;
        }
    }
}

struct Lease {
    id: SessionId,
    link: Link,
    trusted_until: Arc<Mutex<Instant>>,
}

impl Lease {
    async fn renew(self: Arc<Self>) {
        while self.is_trusted() {
            if self.link.is_up() {
                lock(&self.link.world).store.expiries.insert(self.id.clone(), Instant::now() + TTL);
                *lock(&self.trusted_until) = Instant::now() + TTL * 9 / 10;
            }
            sleep(TTL / 4).await;
        }
    }
}

#[async_trait]
impl Session for Lease {
    fn id(&self) -> &SessionId {
        &self.id
    }

    fn ttl(&self) -> Duration {
        TTL
    }

    fn is_trusted(&self) -> bool {
        Instant::now() < *lock(&self.trusted_until)
    }

    async fn lost(&self) {
        while self.is_trusted() {
            let until = *lock(&self.trusted_until);
            sleep_until(until).await;
        }
    }

    async fn close(&self) {
        *lock(&self.trusted_until) = Instant::now();
        let _ = self.link.call(|world| world.store.expiries.insert(self.id.clone(), Instant::now())).await;
    }
}
