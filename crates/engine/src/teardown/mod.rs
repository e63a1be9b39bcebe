//! One stored teardown: running it, watching it, and commanding it.

mod blockers;
mod commands;
mod report;
mod tracker;
mod watch;

use std::sync::Arc;

pub use report::{Blocker, Counts, Failure, Report, State, Summary};
pub use watch::Update;

use crate::engine::Core;
use crate::follower::Loaded;
use crate::stored::Snapshot;
use crate::{Error, TeardownId};

/// A handle on one teardown in a store.
pub struct Teardown {
    core: Arc<Core>,
    id: TeardownId,
    is_detached: bool,
    /// Keeps the submitter's graph in memory, so that running it needs no download.
    _loaded: Option<Arc<Loaded>>,
}

impl Teardown {
    pub(crate) fn new(core: Arc<Core>, snapshot: &Snapshot, loaded: Option<Arc<Loaded>>) -> Self {
        Self { core, id: snapshot.id.clone(), is_detached: snapshot.manifest.record.detached, _loaded: loaded }
    }

    /// Its id.
    pub fn id(&self) -> &TeardownId {
        &self.id
    }

    /// Whether its submitter left it to workers.
    pub fn is_detached(&self) -> bool {
        self.is_detached
    }

    /// Its state, without the cost of reading its graph.
    pub async fn summary(&self) -> Result<Summary, Error> {
        Ok(Summary::of(&Snapshot::require(&self.core.db, &self.id).await?))
    }

    /// Where it stands, from what is committed.
    pub async fn report(&self) -> Result<Report, Error> {
        tracker::Tracker::open(&self.core, &self.id).await?.report().await
    }

    /// Whether some process is running a lane of it now.
    pub async fn has_live_owner(&self) -> Result<bool, Error> {
        Snapshot::require(&self.core.db, &self.id).await?.has_live_owner(&self.core.db).await
    }
}
