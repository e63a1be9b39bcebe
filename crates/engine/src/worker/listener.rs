//! Hearing that this worker has been summoned, and what for.

use std::time::Duration;

use tokio::sync::mpsc;
use winddown_core::store::{Entry, Key, Version};

use crate::stored::keys::LaneId;
use crate::stored::{Abilities, Db};

/// A worker is summoned by a hint on its own key; this and the fleet's scans back the hint up.
const SUMMONS_POLL: Duration = Duration::from_secs(60);
/// Keeps hints that lead to nothing from making it spin.
const AFTER_FALSE_HINT: Duration = Duration::from_millis(20);

pub(super) enum Summoned {
    ToTake(Vec<LaneId>),
    ToScan,
}

/// It does not listen while a summons is unanswered: one read will tell of all that follow too.
pub(super) async fn listen(db: Db, key: Key, mut seen: Option<Version>, worker: mpsc::Sender<Summoned>) {
    while let Ok(summon) = worker.reserve().await {
        let hint = db.store().changed(&key, seen);
        tokio::pin!(hint);
        // The wait for the hint outlives each poll, as setting it up again would cost a read.
        let (mut was_hinted, before, mut entry) = (false, seen, None);
        while !was_hinted && seen == before {
            was_hinted = tokio::time::timeout(db.environment.jittered(SUMMONS_POLL), &mut hint).await.is_ok();
            if let Ok(entries) = db.entries(std::slice::from_ref(&key)).await {
                entry = entries.into_iter().flatten().next();
                seen = entry.as_ref().map(|entry| entry.version);
            }
        }
        if seen == before {
            db.environment.pause(AFTER_FALSE_HINT).await;
        } else {
            summon.send(lanes_since(before, &key, entry).map_or(Summoned::ToScan, Summoned::ToTake));
        }
    }
}

/// All the lanes that the worker was woken for since it saw the version `before`, if its record says.
fn lanes_since(before: Option<Version>, key: &Key, entry: Option<Entry>) -> Option<Vec<LaneId>> {
    let summonses = Db::decode::<Abilities>(key, entry).ok()??.record.summonses;
    let first = summonses.iter().position(|summons| Some(Version::from_raw(summons.follows)) == before)?;
    summonses[first..].iter().flat_map(|summons| &summons.lanes).map(|name| LaneId::from_work_name(name)).collect()
}
