//! What all the tasks of one engine share.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use winddown_core::Registry;

use super::affinity::Bursts;
use super::options::Options;
use super::placement::Placements;
use super::roster::Roster;
use super::session::SessionState;
use crate::error::Error;
use crate::id::TeardownId;
use crate::lock::lock;
use crate::plan::features::types_and_features;
use crate::state::Loaded;
use crate::stored::{Abilities, Db, Snapshot, contents};
use crate::targets::Targets;
use crate::telemetry::Metrics;

/// How long each step of closing may take. Past it, the others' scans find what was left.
const CLOSING: Duration = Duration::from_secs(2);

pub(crate) struct Context {
    pub db: Db,
    pub registry: Registry,
    pub options: Options,
    pub abilities: Abilities,
    pub metrics: Arc<Metrics>,
    pub interrupt: CancellationToken,
    pub roster: Roster,
    pub bursts: Bursts,
    pub placements: Placements,
    /// The attempts of lanes that were lost, while they undo what they had prepared.
    pub releases: TaskTracker,
    /// The writes that are to wake workers.
    pub wakings: TaskTracker,
    /// Nobody watches a worker's lanes, so it logs what becomes of them.
    pub is_worker: AtomicBool,
    session: tokio::sync::Mutex<Option<Arc<SessionState>>>,
    loaded: Mutex<HashMap<TeardownId, Weak<Loaded>>>,
}

impl Context {
    pub(crate) fn new(db: Db, registry: Registry, options: Options) -> Self {
        Self {
            db,
            abilities: Abilities {
                host: options.host.clone(),
                types: types_and_features(&registry),
                ..Abilities::default()
            },
            registry,
            options,
            metrics: Arc::new(Metrics::new()),
            interrupt: CancellationToken::new(),
            roster: Roster::default(),
            bursts: Bursts::default(),
            placements: Placements::default(),
            releases: TaskTracker::new(),
            wakings: TaskTracker::new(),
            is_worker: AtomicBool::new(false),
            session: tokio::sync::Mutex::default(),
            loaded: Mutex::default(),
        }
    }

    pub(crate) async fn close(&self) {
        self.releases.close();
        self.releases.wait().await;
        self.wakings.close();
        let _ = tokio::time::timeout(CLOSING, self.wakings.wait()).await;
        if let Some(session) = self.session.lock().await.take() {
            let _ = tokio::time::timeout(CLOSING, session.targets.close()).await;
            let _ = tokio::time::timeout(CLOSING, session.lease.close()).await;
        }
    }

    pub(crate) async fn session_if_open(&self) -> Option<Arc<SessionState>> {
        self.session.lock().await.clone()
    }

    /// The current session, or a new one if it was lost.
    pub(crate) async fn session(&self) -> Result<Arc<SessionState>, Error> {
        let mut current = self.session.lock().await;
        if let Some(lost) = current.take_if(|session| !session.lease.is_trusted()) {
            tracing::warn!(session = %lost.lease.id(), "lost the session with the store");
            let _ = tokio::time::timeout(CLOSING, lost.lease.close()).await;
        }
        if let Some(session) = &*current {
            return Ok(session.clone());
        }
        let session = self.db.store().open_session(self.options.session_ttl).await?;
        let targets = Targets::new(self.db.clone(), self.metrics.clone(), session.clone());
        Ok(current.insert(Arc::new(SessionState::new(session, targets))).clone())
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
