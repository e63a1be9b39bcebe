//! Finding a live worker for a lane, and waking it.

use std::collections::BTreeMap;

use futures::future::{BoxFuture, join_all};

use super::context::Context;
use crate::error::Error;
use crate::stored::Snapshot;

impl Context {
    /// Whether a teardown was begun by hand, and now has neither an owner nor a worker to go on with it.
    pub(crate) async fn is_orphaned(&self, snapshot: &Snapshot) -> Result<bool, Error> {
        for (lane, head) in snapshot.open_lanes() {
            let needs = &snapshot.manifest.record.lanes[lane.lane];
            if self.db.is_owned(&head.record).await? || self.roster.has_live_worker_for(&self.db, needs).await? {
                return Ok(false);
            }
        }
        Ok(!snapshot.manifest.record.detached)
    }

    /// Wakes one worker for each lane that has no owner, but for those that will be `run_here`.
    /// Gives a warning for each lane that no live worker may run.
    pub(crate) fn summon_workers<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        run_here: bool,
    ) -> BoxFuture<'a, Result<Vec<String>, Error>> {
        Box::pin(async move {
            let (mut warnings, mut wishes) = (Vec::new(), BTreeMap::new());
            for (lane, head) in snapshot.open_lanes() {
                let needs = &snapshot.manifest.record.lanes[lane.lane];
                let needs_owner = !((run_here && self.abilities.meet(needs)) || self.db.is_owned(&head.record).await?);
                let live = self.roster.live_workers_for(&self.db, &lane, needs, 1 + usize::from(needs_owner)).await?;
                // The fleet's slow scans soon find an orphan that any worker may run. For one that few
                // may, a stand-by must know of the lane, so that it looks often.
                let is_for_all = self.roster.known().values().all(|abilities| abilities.meet(needs));
                let roles = needs_owner.then_some(Some(lane)).into_iter().chain((!is_for_all).then_some(None));
                for ((session, abilities), wish) in live.iter().zip(roles) {
                    let waker = || (self.roster.waker(session, abilities), Vec::new());
                    wishes.entry(session.clone()).or_insert_with(waker).1.push(wish);
                }
                warnings.extend((needs_owner && live.is_empty()).then(|| needs.unmet(head.record.remaining)));
            }
            join_all(wishes.into_values().map(|(waker, wishes)| waker.wake(&self.db, &self.wakings, wishes))).await;
            Ok(warnings)
        })
    }
}
