//! Looking through the open lanes for those that this worker should take.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;
use winddown_core::store::SessionId;

use crate::error::{Error, past_damage};
use crate::fleet::{Context, Workers, candidates, evict_if_dead};
use crate::stored::keys::{self, LaneId};
use crate::stored::{Db, Needs, Work};

/// Each worker scans this often times the number of its peers, so that the fleet as a whole scans
/// about four times a second however large it is.
const SCAN_INTERVAL_PER_WORKER: Duration = Duration::from_millis(250);
const SHORTEST_SCAN_INTERVAL: Duration = Duration::from_millis(500);
/// How long a lane is left to its first candidate before anyone takes it.
const FIRST_REFUSAL: Duration = Duration::from_secs(1);
/// How long a worker stays away from a lane that it cannot read. Someone may mend the store meanwhile.
const SET_ASIDE_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Scanner {
    /// The lanes as they were last read, and when each was first seen.
    seen: BTreeMap<LaneId, (Work, Instant)>,
    /// The lanes that this worker could not run, and when it may try each again.
    set_aside: BTreeMap<LaneId, Instant>,
}

pub(super) struct Scan {
    /// The lanes to claim, the most deserving first.
    pub claimable: Vec<LaneId>,
    pub next_in: Duration,
    pub fleet_size: u32,
}

impl Scanner {
    /// Leaves a lane to the other workers for a while.
    pub(super) fn set_aside(&mut self, lane: LaneId) {
        self.set_aside.insert(lane, Instant::now() + SET_ASIDE_FOR);
    }

    pub(super) fn is_set_aside(&self, lane: &LaneId) -> bool {
        self.set_aside.get(lane).is_some_and(|until| *until > Instant::now())
    }

    /// A scan that is not `thorough` reads only lanes that are new, and asks after nobody's health.
    pub(super) async fn scan(
        &mut self,
        context: &Context,
        me: &SessionId,
        running: &BTreeSet<LaneId>,
        thorough: bool,
    ) -> Result<Scan, Error> {
        let db = &context.db;
        let (names, mut workers) = futures::try_join!(db.list(keys::WORK), context.roster.refresh(db))?;
        let open: BTreeSet<_> = names.iter().filter_map(|name| LaneId::from_work_name(name)).collect();
        self.seen.retain(|lane, _| open.contains(lane));
        self.set_aside.retain(|_, until| *until > Instant::now());
        let is_worth_reading = |lane: &&LaneId| {
            self.seen.get(lane).is_none_or(|(work, _)| thorough && context.abilities.meet(&work.needs))
        };
        let unread: Vec<_> = open
            .difference(running)
            .filter(|lane| !self.set_aside.contains_key(lane))
            .filter(is_worth_reading)
            .collect();
        let entries = db.entries(&unread.iter().map(|lane| lane.work()).collect::<Vec<_>>()).await?;
        let mut fresh = Vec::new();
        for (lane, entry) in unread.into_iter().zip(entries) {
            if entry.is_some() {
                // A damaged record is taken to need nothing: the claim goes by the manifest, and writes it anew.
                let work = past_damage(Db::decode::<Work>(&lane.work(), entry))?.map(|read| read.record);
                let first_seen = self.seen.get(lane).map_or_else(Instant::now, |(_, first_seen)| *first_seen);
                self.seen.insert(lane.clone(), (work.unwrap_or_default(), first_seen));
                fresh.push(lane);
            }
        }
        let fresh: Vec<_> = fresh
            .into_iter()
            .filter_map(|lane| self.seen.get_key_value(lane))
            .filter(|(_, (work, _))| context.abilities.meet(&work.needs))
            .collect();

        let mut dead = BTreeSet::new();
        if thorough {
            let mut suspects: BTreeSet<_> = fresh.iter().filter_map(|(_, (work, _))| work.owner.as_ref()).collect();
            suspects.remove(me);
            let verdicts =
                futures::future::try_join_all(suspects.iter().map(|session| evict_if_dead(db, session))).await?;
            dead.extend(suspects.into_iter().zip(verdicts).filter(|(_, is_dead)| *is_dead).map(|(session, _)| session));
            if evict_some_dead(context, &workers, me).await? || !dead.is_empty() {
                workers = context.roster.refresh(db).await?;
            }
        }

        let (mut mine, mut overdue) = (Vec::new(), Vec::new());
        for (lane, (work, first_seen)) in fresh {
            match &work.owner {
                Some(owner) if owner == me || dead.contains(owner) => mine.push(lane.clone()),
                Some(_) => {}
                None if candidates(&workers, lane, &work.needs).first().is_none_or(|(first, _)| *first == me) => {
                    mine.push(lane.clone())
                }
                None if db.environment.since(work.since).max(first_seen.elapsed()) > FIRST_REFUSAL => {
                    overdue.push(lane.clone())
                }
                None => {}
            }
        }
        db.environment.fork().shuffle(&mut overdue);
        mine.extend(overdue);
        let peers = self.fewest_peers(context, &workers, running);
        let next_in = (SCAN_INTERVAL_PER_WORKER * peers as u32).max(SHORTEST_SCAN_INTERVAL);
        Ok(Scan { claimable: mine, next_in, fleet_size: workers.len().max(1) as u32 })
    }

    /// Few workers may be able to rescue a host's lane, and then each of them must look often.
    fn fewest_peers(&self, context: &Context, workers: &Workers, running: &BTreeSet<LaneId>) -> usize {
        let others = self.seen.iter().filter(|(lane, _)| !running.contains(lane)).map(|(_, (work, _))| &work.needs);
        let mine = others.filter(|needs| context.abilities.meet(needs));
        let kinds: BTreeMap<_, _> = mine.map(|needs| ((&needs.host, &needs.types), needs)).collect();
        let able = |needs: &Needs| workers.values().filter(|abilities| abilities.meet(needs)).count();
        kinds.into_values().map(able).min().unwrap_or(workers.len())
    }
}

/// Dead workers on the roster would slow everyone's scans. This tries them at random until it meets
/// a live one, and says whether it evicted any.
async fn evict_some_dead(context: &Context, workers: &Workers, me: &SessionId) -> Result<bool, Error> {
    let mut others: Vec<_> = workers.keys().filter(|session| *session != me).collect();
    context.db.environment.fork().shuffle(&mut others);
    for (evicted, session) in others.iter().enumerate() {
        if !evict_if_dead(&context.db, session).await? {
            return Ok(evicted > 0);
        }
    }
    Ok(!others.is_empty())
}
