//! The engine's handle and its options.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use tokio_util::sync::CancellationToken;
use winddown_core::{CoordinationStore, FullJitter, Registry, RetryPolicy};

use crate::ambient::{Ambient, lock};
use crate::follower::Loaded;
use crate::shift::Shift;
use crate::stored::{Abilities, Db, Snapshot, Stack, contents, keys};
use crate::targets::Targets;
use crate::telemetry::Metrics;
use crate::worker::Roster;
use crate::{Error, Plan, Report, Submit, Summary, Teardown, TeardownId};

/// How long closing waits for permits to go back. Past it, others reclaim them from the dead session.
const CLOSING: Duration = Duration::from_secs(2);

/// How an [`Engine`] behaves.
#[derive(Clone)]
pub struct Options {
    pub(crate) host: String,
    pub(crate) session_ttl: Duration,
    pub(crate) retention: Duration,
    pub(crate) retry: Arc<dyn RetryPolicy>,
    pub(crate) traceparent: Option<String>,
}

impl Options {
    /// For an engine on `host`: it runs that host's lanes, and those that any host may run.
    pub fn new(host: impl Into<String>) -> Self {
        Self {
            host: host.into(),
            session_ttl: Duration::from_secs(10),
            retention: Duration::from_secs(7 * 24 * 3600),
            retry: Arc::new(FullJitter::default()),
            traceparent: None,
        }
    }

    /// How long after this process falls silent its lanes may be taken over; by default 10 s.
    #[must_use]
    pub fn session_ttl(mut self, ttl: Duration) -> Self {
        self.session_ttl = ttl;
        self
    }

    /// How long finished teardowns stay in the store; by default 7 days.
    #[must_use]
    pub fn retention(mut self, retention: Duration) -> Self {
        self.retention = retention;
        self
    }

    /// When failed attempts are repeated; by default [`FullJitter`].
    #[must_use]
    pub fn retry(mut self, policy: impl RetryPolicy + 'static) -> Self {
        self.retry = Arc::new(policy);
        self
    }

    /// The W3C trace context for teardowns that are submitted while no span is being exported.
    #[must_use]
    pub fn traceparent(mut self, traceparent: Option<String>) -> Self {
        self.traceparent = traceparent;
        self
    }
}

/// Submits, runs and inspects teardowns on one store. Clones share a session.
#[derive(Clone)]
pub struct Engine {
    pub(crate) core: Arc<Core>,
}

pub(crate) struct Core {
    pub db: Db,
    pub registry: Registry,
    pub options: Options,
    pub abilities: Abilities,
    pub metrics: Arc<Metrics>,
    pub interrupt: CancellationToken,
    pub roster: Roster,
    /// Nobody watches a worker's lanes, so it logs what becomes of them.
    pub is_worker: AtomicBool,
    shift: tokio::sync::Mutex<Option<Arc<Shift>>>,
    loaded: Mutex<HashMap<TeardownId, Weak<Loaded>>>,
}

impl Engine {
    /// An engine that runs only the types of `registry`, whatever the store asks of it.
    pub fn new(store: Arc<dyn CoordinationStore>, registry: Registry, options: Options) -> Self {
        Self::with_ambient(store, registry, options, Ambient::real())
    }

    pub(crate) fn with_ambient(
        store: Arc<dyn CoordinationStore>,
        registry: Registry,
        options: Options,
        ambient: Ambient,
    ) -> Self {
        let core = Core {
            db: Db::new(store, ambient),
            abilities: Abilities { host: options.host.clone(), types: registry.names().map(String::from).collect() },
            registry,
            options,
            metrics: Arc::new(Metrics::new()),
            interrupt: CancellationToken::new(),
            roster: Roster::default(),
            is_worker: AtomicBool::new(false),
            shift: tokio::sync::Mutex::default(),
            loaded: Mutex::default(),
        };
        Self { core: Arc::new(core) }
    }

    /// Submits a plan and runs it to its end: [`submit`](Self::submit), then [`Teardown::run`].
    pub async fn run(&self, plan: &Plan) -> Result<Report, Error> {
        self.submit(plan, Submit::new()).await?.teardown.run(|_| {}).await
    }

    /// The teardown with this id, or else the latest one of the stack with this name.
    pub async fn find(&self, name_or_id: &str) -> Result<Teardown, Error> {
        let db = &self.core.db;
        let latest = db.read::<Stack>(&keys::stack(name_or_id)).await?.and_then(|mut stack| stack.record.queue.pop());
        for id in TeardownId::parse(name_or_id).into_iter().chain(latest) {
            if let Some(snapshot) = Snapshot::read(db, &id).await? {
                return Ok(Teardown::new(self.core.clone(), &snapshot, None));
            }
        }
        Err(Error::NotFound(name_or_id.to_owned()))
    }

    /// Every teardown in the store, oldest first.
    pub async fn list(&self) -> Result<Vec<Summary>, Error> {
        let db = &self.core.db;
        let ids: Vec<_> = db.list(keys::TEARDOWNS).await?.iter().filter_map(|name| TeardownId::parse(name)).collect();
        let reads = futures::stream::iter(ids).map(|id| async move { Snapshot::read(db, &id).await });
        let mut snapshots: Vec<_> =
            reads.buffered(64).try_filter_map(|snapshot| async { Ok(snapshot) }).try_collect().await?;
        snapshots.sort_by_key(|snapshot| snapshot.manifest.record.began);
        Ok(snapshots.iter().map(Summary::of).collect())
    }

    /// Makes everything that this engine runs stop dispatching, commit, give up its lanes and
    /// return. The teardowns stay open, to be resumed. It cannot be undone.
    pub fn interrupt(&self) {
        self.core.interrupt.cancel();
    }

    /// Gives back the engine's permits and ends its session. Without it they go when the session expires.
    pub async fn close(&self) {
        if let Some(shift) = self.core.shift.lock().await.take() {
            let _ = tokio::time::timeout(CLOSING, shift.targets.close()).await;
            let _ = tokio::time::timeout(CLOSING, shift.session.close()).await;
        }
    }
}

impl Core {
    /// The current shift, or a new one if its session was lost.
    pub(crate) async fn shift(&self) -> Result<Arc<Shift>, Error> {
        let mut current = self.shift.lock().await;
        if let Some(lost) = current.take_if(|shift| !shift.session.is_trusted()) {
            tracing::warn!(session = %lost.session.id(), "lost the session with the store");
            let _ = tokio::time::timeout(CLOSING, lost.session.close()).await;
        }
        if let Some(shift) = &*current {
            return Ok(shift.clone());
        }
        let session = self.db.store().open_session(self.options.session_ttl).await?;
        let targets = Targets::new(self.db.clone(), self.metrics.clone(), session.clone());
        Ok(current.insert(Arc::new(Shift::new(session, targets))).clone())
    }

    pub(crate) async fn load(&self, snapshot: &Snapshot) -> Result<Arc<Loaded>, Error> {
        let shared = lock(&self.loaded).get(&snapshot.id).and_then(Weak::upgrade);
        match shared {
            Some(loaded) => Ok(loaded),
            None => {
                Ok(self
                    .share(&snapshot.id, contents::download(&self.db, &snapshot.id, &snapshot.manifest.record).await?))
            }
        }
    }

    pub(crate) fn share(&self, id: &TeardownId, contents: contents::Contents) -> Arc<Loaded> {
        let mut all = lock(&self.loaded);
        if all.len() == all.capacity() {
            all.retain(|_, loaded| loaded.strong_count() > 0);
        }
        all.get(id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let loaded = Arc::new(Loaded::new(contents));
            all.insert(id.clone(), Arc::downgrade(&loaded));
            loaded
        })
    }
}
