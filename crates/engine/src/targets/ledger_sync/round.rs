//! One round of keeping a gate in step with its ledger: read, decide, commit, apply.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;
use winddown_core::store::{Expect, Key, Operation, Version};

use super::{Known, LedgerSync};
use crate::error::Error;
use crate::plan::Limits;
use crate::targets::brake::Brake;
use crate::targets::decision::{Decision, Situation, decide};
use crate::targets::gate::Notice;
use crate::targets::ledger::Declaration;
use crate::targets::queue;
use crate::targets::rate::reserve_starts;
use crate::targets::status::TargetState;
use crate::targets::view::View;
use crate::time::WallMillis;

/// About how long a worker keeps its permits while others wait. A hand-over costs a few round trips.
/// Turns differ in length, or those who were served together would all race for the ledger together.
const TURN: Duration = Duration::from_millis(500);
/// How often a worker that is held back asks whether those in its way are alive.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(500);
/// How often the lanes are reminded of an outage, by which they time out what has not begun.
const OUTAGE_NOTICE_INTERVAL: Duration = Duration::from_secs(1);

/// What a round has for its gate, once it is committed.
struct Grant {
    decision: Decision,
    published: Limits,
    demand: u32,
    gained: u32,
    starts: Vec<Instant>,
    trial: Option<u32>,
    /// This worker's key in the queue, and how many are ahead of it.
    waiting: Option<(Key, u32)>,
}

impl LedgerSync {
    /// `false` is a conflict.
    pub(super) async fn sync(&mut self) -> Result<bool, Error> {
        let began = Instant::now();
        let mut view = self.read(began).await?;
        let grant = self.prepare(&mut view).await?;
        let Some(versions) = self.commit(&mut view).await? else { return Ok(false) };
        self.measure(&view, &grant, began);
        self.apply(&view, grant, versions);
        Ok(true)
    }

    async fn read(&mut self, began: Instant) -> Result<View, Error> {
        let mut view = View::read(&self.db, &self.hash).await?;
        if view.is_disused(&self.db) && view.version().is_some() {
            view.ledger.adaptive = Default::default();
        }
        if view.version() != self.known.version {
            self.ledger_moved = began;
        }
        // Permits that have just been handed over are put to work first.
        if !self.was_served(&view) {
            self.evict_those_in_the_way(&mut view).await?;
        }
        if self.known.held == 0 {
            self.turn_ends = Instant::now() + self.db.environment.jittered(TURN);
        }
        Ok(view)
    }

    fn was_served(&self, view: &View) -> bool {
        view.ledger.held_by(&self.me) > self.known.held
    }

    /// Decides, lowers the gate to what it may keep, and puts the rest of the change into `view`.
    async fn prepare(&self, view: &mut View) -> Result<Grant, Error> {
        let (published, feedback, demand, awaits_start) = {
            let mut state = self.gate.state();
            (state.declared, state.brake.report(), state.demand(), state.awaits_start())
        };
        self.publish(view, published);
        let (enforced, now) = (view.declared(), self.db.environment.wall_millis());
        let (declared, stored) = (enforced.concurrency(), view.ledger.adaptive);
        let pause =
            feedback.paused_until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()));
        let turn_is_over = Instant::now() >= self.turn_ends;
        let situation =
            Situation { me: &self.me, now, declared, demand, feedback: &feedback, pause, turn_is_over, awaits_start };
        let decision = decide(&mut view.ledger, &view.waiters, &situation);
        let Decision { limit, kept, overstays } = decision;

        let is_as_stored = self.was_served(view) && !self.is_in_doubt && limit == stored.limit(declared);
        let in_use = self.gate.update(|state| {
            let is_unchanged = state.enforced == enforced && state.brake.generation == view.ledger.adaptive.generation;
            let may_rise = is_as_stored && is_unchanged && enforced.start_interval().is_none();
            state.usable = if may_rise { kept } else { state.usable.min(kept) };
            follow_health(&mut state.brake, view, now);
            state.in_use
        });
        view.ledger.set_held(&self.me, kept.max(in_use.min(view.ledger.held_by(&self.me))));
        let is_draining = in_use > kept;
        let wants = if is_draining { 0 } else { demand.min(limit).saturating_sub(kept) };
        let (gained, waiting) = queue::serve(&self.db, &self.me, view, limit, wants).await?;
        let starts = if kept + gained > 0 && (!overstays || self.gate.state().has_missed_start) {
            reserve_starts(&self.db.environment, &self.gate.state(), &mut view.ledger, enforced)
        } else {
            Vec::new()
        };
        let has_caller = view.ledger.held_by(&self.me) > 0 && self.gate.state().brake.trial.is_none();
        let trial = if has_caller { view.ledger.health.reserve_trial(now) } else { None };
        Ok(Grant { decision, published, demand, gained, starts, trial, waiting })
    }

    fn measure(&mut self, view: &View, grant: &Grant, began: Instant) {
        if grant.demand > 0 && grant.decision.kept + grant.gained == 0 {
            self.waiting_since.get_or_insert(began);
        } else if let Some(since) = self.waiting_since.take().or((grant.gained > 0).then_some(began)) {
            self.metrics.target_wait(&self.label, since.elapsed());
        }
        self.metrics.target_limit(&self.label, grant.decision.limit);
        self.show_state(TargetState::of(view, self.db.environment.wall_millis()));
    }

    fn apply(&mut self, view: &View, grant: Grant, versions: Vec<Version>) {
        let (enforced, adaptive, wall) = (view.declared(), &view.ledger.adaptive, self.db.environment.wall_millis());
        let (usable, outage) = (grant.decision.kept + grant.gained, view.ledger.health.outage(wall));
        let waiting = grant.waiting.map(|(key, ahead)| {
            let puts = view.transaction.operations().iter().filter(|operation| matches!(operation, Operation::Put(..)));
            let written = puts.zip(versions).find(|(put, _)| *put.key() == key).map(|(_, version)| version);
            let remembered =
                self.known.waiting.take().filter(|(old, ..)| *old == key).and_then(|(_, version, _)| version);
            (key, written.or(remembered), ahead)
        });
        self.known = Known {
            version: view.version(),
            limit: grant.decision.limit,
            held: view.ledger.held_by(&self.me),
            others_wait: view.waiters.iter().any(|waiter| waiter.session != self.me),
            successes_to_grow: adaptive.successes_to_grow(enforced.concurrency()),
            overstays: grant.decision.overstays && usable > 0,
            is_down: outage.is_some(),
            trial_awaits_pause: outage.is_some() && usable > 0 && !view.ledger.health.pause(wall).is_zero(),
            state: self.known.state,
            published: grant.published,
            waiting,
        };
        let now = Instant::now();
        self.gate.update(|state| {
            (state.usable, state.enforced, state.limit) = (usable, enforced, self.known.limit);
            let brake = &mut state.brake;
            (brake.generation, brake.conflicts_to_halve) =
                (adaptive.generation, adaptive.conflicts_to_halve(enforced.concurrency()));
            brake.reported = Default::default();
            follow_health(brake, view, wall);
            brake.trial = grant.trial.or(brake.trial).filter(|_| brake.is_down() && self.known.held > 0);
            let late = grant.starts.first().map_or(Duration::ZERO, |first| now.saturating_duration_since(*first));
            let mut reserved = state.starts.take().filter(|_| usable > 0).unwrap_or_default();
            reserved.extend(grant.starts.iter().map(|start| *start + late));
            if !grant.starts.is_empty() {
                (state.reserved_until, state.has_missed_start) = (view.ledger.next_start, false);
            }
            state.starts = enforced.start_interval().map(|_| reserved);
        });
        if outage.is_none() || self.gate.state().brake.trial.is_some() {
            self.gate.unbraked.notify_waiters();
        }
        let lasted = outage.map(|outage| (self.db.environment.since(outage.since), &outage.cause));
        if let Some((lasted, cause)) = lasted.filter(|(lasted, _)| *lasted >= OUTAGE_NOTICE_INTERVAL)
            && self.outage_told.is_none_or(|told| now - told >= OUTAGE_NOTICE_INTERVAL)
        {
            self.outage_told = Some(now);
            self.gate.state().tell_all(|target| Notice::Down(target, lasted, cause.clone()));
        }
    }

    /// Gives the versions of the puts, or `None` after a conflict.
    async fn commit(&mut self, view: &mut View) -> Result<Option<Vec<Version>>, Error> {
        let is_empty = view.transaction.operations().is_empty();
        // A declaration needs a ledger beside it, by which the collector finds it.
        let writes_ledger = view.is_changed() || self.is_in_doubt || (view.version().is_none() && !is_empty);
        if writes_ledger {
            view.write_ledger(&self.db);
        } else if is_empty {
            return Ok(Some(Vec::new()));
        } else {
            // Else a late copy could queue this worker again after it has left, for a permit that it would never return.
            view.check_ledger();
        }
        if !view.serves_others {
            view.transaction.quietly();
        }
        let (outcome, sendings) = self.db.commit_counting(&view.transaction).await;
        let has_moved_ledger = writes_ledger && matches!(outcome, Ok(Some(_)));
        self.is_in_doubt = !has_moved_ledger && (self.is_in_doubt || sendings > 1 || outcome.is_err());
        outcome
    }

    /// Those at the front of the queue, and anyone who sees nothing move, look for dead holders.
    async fn evict_those_in_the_way(&mut self, view: &mut View) -> Result<(), Error> {
        let (demand, declared) = {
            let state = self.gate.state();
            (state.demand(), state.declared)
        };
        let is_near_front =
            view.waiters.iter().position(|waiter| waiter.session == self.me).unwrap_or(view.waiters.len()) < 2;
        let is_stuck = self.ledger_moved.elapsed() > TURN * 2;
        let is_recent = self.liveness_checked.is_some_and(|checked| checked.elapsed() < LIVENESS_INTERVAL);
        if demand == 0 || is_recent || !(is_near_front || is_stuck || view.ledger.held_by(&self.me) > 0) {
            return Ok(());
        }
        let stricter = view.declarations.iter().filter(|other| declared.stricter(other.limits) != declared);
        let mut suspects: BTreeSet<_> = stricter.take(4).map(|other| other.session.clone()).collect();
        if demand > view.ledger.held_by(&self.me) && (is_near_front || is_stuck) {
            suspects.extend(view.ledger.holders.keys().cloned());
            suspects.extend(view.waiters.first().map(|waiter| waiter.session.clone()));
        }
        suspects.remove(&self.me);
        // After an eviction it looks again at once: the commit may conflict, and more may be dead.
        self.liveness_checked = (!view.evict_dead(&self.db, suspects).await?).then(Instant::now);
        Ok(())
    }

    fn publish(&self, view: &mut View, limits: Limits) {
        let outdated =
            view.declarations.extract_if(.., |declared| declared.session == self.me && declared.limits != limits);
        outdated.map(|declared| declared.name()).collect::<Vec<_>>().into_iter().for_each(|name| view.remove(name));
        let mine = Declaration { limits, session: self.me.clone() };
        if limits != Limits::new() && !view.declarations.contains(&mine) {
            view.transaction.put(view.key(mine.name()), Expect::Absent, Vec::new());
            view.declarations.push(mine);
        }
    }
}

/// Adds the fleet's pause and silence to what this worker has seen since it reported.
fn follow_health(brake: &mut Brake, view: &View, now: WallMillis) {
    let health = &view.ledger.health;
    let pause = Some(health.pause(now)).filter(|pause| !pause.is_zero());
    brake.paused_until = brake.paused_until.max(pause.map(|pause| Instant::now() + pause));
    if !brake.fresh.has_answered {
        let elsewhere = health.silence.iter().flat_map(|silence| &silence.turned_away);
        brake.turned_away = elsewhere.chain(&brake.fresh.turned_away).copied().collect();
        brake.silent_since = (!brake.turned_away.is_empty()).then(|| brake.silent_since.unwrap_or_else(Instant::now));
        if let Some(silence) = health.silence.as_ref().filter(|_| brake.fresh.turned_away.is_empty()) {
            brake.cause.clone_from(&silence.cause);
        }
    }
}
