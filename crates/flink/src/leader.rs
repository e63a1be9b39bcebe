//! One leader among the replicas that sweep a site.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use winddown_core::CoordinationStore;
use winddown_core::store::{Commit, Key, Session, SessionId, Transaction};

use crate::error::{Error, Result};
use crate::{Site, record};

/// The key is never deleted, so its versions never repeat.
const DIRECTORY: &str = "janitor.leaders";

#[derive(Deserialize, Serialize)]
struct Claim {
    format: u32,
    session: SessionId,
}

/// A replica's place in the election for one site.
///
/// Leadership saves work and keeps the cap on removals meaningful. Safety does not rest on it:
/// every removal is conditional on what was seen.
pub struct Leadership {
    store: Arc<dyn CoordinationStore>,
    session: Arc<dyn Session>,
    key: Key,
}

impl Leadership {
    /// Opens a session. If this replica dies as the leader, another takes over after about `ttl`.
    pub async fn join(store: Arc<dyn CoordinationStore>, site: &Site, ttl: Duration) -> Result<Self> {
        let session = store.open_session(ttl).await?;
        Ok(Self { store, session, key: Key::new(DIRECTORY, site.key().as_str()) })
    }

    /// Takes the lead unless a live replica has it, and says whether this one leads now.
    pub async fn try_to_lead(&self) -> Result<bool> {
        let entry = self.store.read(std::slice::from_ref(&self.key)).await?.pop().flatten();
        if let Some(entry) = &entry {
            let claim: Claim =
                record::parse(&entry.value).map_err(|why| Error::Store(format!("{} {why}", self.key)))?;
            if claim.session == *self.session.id() {
                return Ok(self.session.is_trusted());
            }
            if self.store.is_alive(&claim.session).await? {
                return Ok(false);
            }
        }
        let claim = serde_json::to_vec(&Claim { format: record::FORMAT, session: self.session.id().clone() });
        let claim = claim.map_err(|cause| Error::Store(cause.to_string()))?;
        let mut transaction = Transaction::new();
        transaction.put(self.key.clone(), entry.map(|entry| entry.version).into(), claim);
        Ok(self.store.commit(&transaction).await? != Commit::Conflict && self.session.is_trusted())
    }

    /// Returns when the session can no longer be trusted. The replica must stop and join again.
    pub async fn lost(&self) {
        self.session.lost().await;
    }

    /// Hands the lead over at once.
    pub async fn leave(self) {
        self.session.close().await;
    }
}
