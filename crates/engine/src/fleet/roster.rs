//! Which workers there are, and which of them should take a lane.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::time::Instant;
use winddown_core::store::{SessionId, Transaction};

use super::waker::Waker;
use crate::error::{Error, past_damage};
use crate::lock::lock;
use crate::plan::features::is_feature;
use crate::stored::keys::{self, LaneId};
use crate::stored::{Abilities, Db, Needs};

/// For how long a burst of submissions shares one look at the workers.
const FRESH_FOR: Duration = Duration::from_millis(250);

pub(crate) type Workers = BTreeMap<SessionId, Abilities>;

/// The registered workers. What a worker may run never changes, so each is read once.
#[derive(Default)]
pub(crate) struct Roster {
    workers: Mutex<Arc<Workers>>,
    /// When they were last listed for a summons, and those that have been seen alive since.
    recent: tokio::sync::Mutex<(Option<Instant>, BTreeSet<SessionId>)>,
    wakers: Mutex<BTreeMap<SessionId, Arc<Waker>>>,
}

impl Roster {
    pub(crate) async fn refresh(&self, db: &Db) -> Result<Arc<Workers>, Error> {
        let sessions: Vec<_> = db.list(keys::WORKERS).await?.into_iter().map(SessionId::new).collect();
        let known = lock(&self.workers).clone();
        if known.keys().eq(&sessions) {
            return Ok(known);
        }
        let (old, new): (Vec<_>, Vec<_>) = sessions.into_iter().partition(|session| known.contains_key(session));
        let keys: Vec<_> = new.iter().map(keys::worker).collect();
        let mut registered = Workers::new();
        for ((session, key), entry) in new.into_iter().zip(&keys).zip(db.entries(&keys).await?) {
            if let Some(version) = entry.as_ref().map(|entry| entry.version) {
                // One whose record is damaged stays on the roster as able to do nothing, and so is named once.
                let abilities = past_damage(Db::decode(key, entry))?.map(|read| read.record);
                let abilities = Abilities { summonses: Vec::new(), ..abilities.unwrap_or_default() };
                let waker = || Waker::new(&session, &abilities, Some(version));
                lock(&self.wakers).entry(session.clone()).or_insert_with(waker);
                registered.insert(session, abilities);
            }
        }
        let old = old
            .into_iter()
            .filter_map(|session| known.get_key_value(&session))
            .map(|(session, abilities)| (session.clone(), abilities.clone()));
        let workers = Arc::new(old.chain(registered).collect::<Workers>());
        lock(&self.wakers).retain(|session, _| workers.contains_key(session));
        *lock(&self.workers) = workers.clone();
        Ok(workers)
    }
}

/// The workers that may run a lane, in an order that everyone works out alike. The first takes it, and
/// so the others need not rush for it. Lanes of one affinity are spread over the same few workers.
pub(crate) fn candidates<'a>(
    workers: &'a Workers,
    lane: &LaneId,
    needs: &Needs,
) -> Vec<(&'a SessionId, &'a Abilities)> {
    let mut able: Vec<_> = workers.iter().filter(|(_, abilities)| abilities.meet(needs)).collect();
    let rank = |workers: &mut [(&SessionId, &Abilities)], key: &str| {
        let of_key = Sha256::new_with_prefix(key);
        workers.sort_by_cached_key(|(session, _)| {
            <[u8; 32]>::from(of_key.clone().chain_update(session.as_str()).finalize())
        });
    };
    let mut width = able.len();
    if let Some(affinity) = &needs.affinity {
        rank(&mut able, &affinity.key);
        width = width.min(affinity.width as usize);
    }
    rank(&mut able[..width], lane.work().name());
    able
}

/// Takes a worker off the roster if it is dead, and says whether it was.
pub(crate) async fn evict_if_dead(db: &Db, session: &SessionId) -> Result<bool, Error> {
    let is_dead = !db.is_alive(session).await?;
    if is_dead {
        db.commit(Transaction::new().delete(keys::worker(session), None).quietly()).await?;
    }
    Ok(is_dead)
}

impl Needs {
    pub(crate) fn unmet(&self, remaining: u64) -> String {
        let host = self.host.as_ref().map(|host| format!(" on the host `{host}`")).unwrap_or_default();
        let (features, types): (Vec<_>, Vec<_>) =
            self.types.iter().map(String::as_str).partition(|name| is_feature(name));
        let unmet =
            format!("no live worker{host} allows {}: the types of the {remaining} left to delete", types.join(", "));
        if features.is_empty() {
            unmet
        } else {
            format!("{unmet}; it must also be of a release that has {}", features.join(", "))
        }
    }
}

impl Roster {
    pub(super) fn known(&self) -> Arc<Workers> {
        lock(&self.workers).clone()
    }

    /// The workers as they were last listed, for a choice that is only a hint. Each summons brings them up to date.
    pub(crate) async fn listed_once(&self, db: &Db) -> Result<Arc<Workers>, Error> {
        let (listed, _) = &mut *self.recent.lock().await;
        if listed.is_none() {
            self.refresh(db).await?;
            *listed = Some(Instant::now());
        }
        Ok(self.known())
    }

    pub(super) fn waker(&self, session: &SessionId, abilities: &Abilities) -> Arc<Waker> {
        lock(&self.wakers).entry(session.clone()).or_insert_with(|| Waker::new(session, abilities, None)).clone()
    }

    /// Whether a live worker meets these needs. It writes nothing, so a reader may ask.
    pub(crate) async fn has_live_worker_for(&self, db: &Db, needs: &Needs) -> Result<bool, Error> {
        for (session, abilities) in self.refresh(db).await?.iter() {
            if abilities.meet(needs) && db.is_alive(session).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The first `count` live candidates for a lane.
    pub(crate) async fn live_workers_for(
        &self,
        db: &Db,
        lane: &LaneId,
        needs: &Needs,
        count: usize,
    ) -> Result<Vec<(SessionId, Abilities)>, Error> {
        let (listed, alive) = &mut *self.recent.lock().await;
        let mut workers = lock(&self.workers).clone();
        // That nobody can run a lane is never said from memory.
        let has_candidate = workers.iter().any(|(session, abilities)| abilities.meet(needs) && alive.contains(session));
        if !has_candidate || listed.is_none_or(|listed| listed.elapsed() > FRESH_FOR) {
            workers = self.refresh(db).await?;
            (*listed, *alive) = (Some(Instant::now()), BTreeSet::new());
        }
        let mut live = Vec::new();
        for (session, abilities) in candidates(&workers, lane, needs) {
            if live.len() < count && (alive.contains(session) || !evict_if_dead(db, session).await?) {
                alive.insert(session.clone());
                live.push((session.clone(), abilities.clone()));
            }
        }
        Ok(live)
    }
}
