//! The owner's loop: permits in, attempts out, outcomes committed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use winddown_core::ErrorClass;

use super::flights::{Flights, Landing};
use super::journal::{Journal, Ousted};
use super::news::{self, News};
use super::schedule::{AfterFailure, Schedule};
use crate::Blocker;
use crate::ambient::sleep_until;
use crate::engine::Core;
use crate::follower::{Follower, Loaded};
use crate::pinning::pin_all;
use crate::plan::graph::NodeIndex;
use crate::progress::{Progress, Status};
use crate::shift::Shift;
use crate::stored::Snapshot;
use crate::stored::keys::LaneId;
use crate::stored::log::{Event, Evidence, Fact, bounded_cause};
use crate::targets::{Permit, PermitSender, Seat};

/// How long calls in flight get to finish when the lane is interrupted or cancelled.
const DRAIN: Duration = Duration::from_secs(1);

pub(super) struct Runner {
    core: Arc<Core>,
    shift: Arc<Shift>,
    lane: LaneId,
    loaded: Arc<Loaded>,
    snapshot: Snapshot,
    progress: Progress,
    schedule: Schedule,
    journal: Journal,
    flights: Flights,
    acceptances: mpsc::UnboundedReceiver<NodeIndex>,
    seats: BTreeMap<u32, Seat>,
    /// The resources that an earlier owner or round may have sent a delete for.
    in_doubt: Vec<bool>,
    /// The deletes that this owner has recorded as accepted.
    accepted: BTreeSet<NodeIndex>,
    random: fastrand::Rng,
    drain_until: Option<Instant>,
}

impl Runner {
    /// Recovers the lane that `snapshot` shows this worker to own, and runs it until it ends or is
    /// interrupted.
    pub(super) async fn run(
        core: Arc<Core>,
        shift: Arc<Shift>,
        lane: LaneId,
        loaded: Arc<Loaded>,
        (snapshot, read_at): (Snapshot, Instant),
    ) -> Result<(), Ousted> {
        let mut progress = Progress::new(&loaded.contents);
        progress.read_inbox(&snapshot.manifest.record.inbox);
        let mut follower = Follower::new(snapshot.clone(), &loaded);
        follower.read_logs(&core.db, |event| progress.apply(event)).await?;
        follower.ignore(lane.lane);

        let (acceptances_sender, acceptances) = mpsc::unbounded_channel();
        let traceparent = snapshot.manifest.record.traceparent.clone();
        let mut runner = Self {
            schedule: Schedule::new(progress.graph.clone()),
            journal: Journal::new(core.db.clone(), lane.clone(), snapshot.heads[lane.lane as usize].clone()),
            flights: Flights::new(core.clone(), shift.clone(), traceparent, acceptances_sender),
            in_doubt: vec![false; progress.graph.nodes.len()],
            accepted: progress.accepted.clone(),
            seats: BTreeMap::new(),
            random: core.db.ambient.fork(),
            drain_until: None,
            core,
            shift,
            lane,
            loaded,
            snapshot,
            progress,
            acceptances,
        };
        runner.log("running a lane");
        runner.pin_the_rest().await?;
        // Loading and pinning can take long, and nothing may start that was called off meanwhile.
        let mut events = Vec::new();
        if read_at.elapsed() > news::FRESH_FOR {
            follower.refresh(&runner.core.db, |event| events.push(event)).await?;
        }
        runner.hear(News { manifest: follower.snapshot.manifest.clone(), events });
        runner.drive(follower).await?;
        let ends = runner.snapshot.manifest.record.is_cancelled() || runner.progress.is_settled(runner.lane.lane);
        let (remaining, inbox) = (runner.progress.remaining(runner.lane.lane), runner.snapshot.manifest.version);
        runner.log(if ends { "a lane has ended" } else { "giving a lane up" });
        runner.journal.leave(runner.snapshot, remaining, ends.then_some(inbox)).await
    }

    fn log(&self, what: &str) {
        if self.core.is_worker.load(Ordering::Relaxed) {
            let LaneId { teardown, lane } = &self.lane;
            let (stack, remaining) = (&self.snapshot.manifest.record.name, self.progress.remaining(*lane));
            tracing::info!(stack, %teardown, lane, remaining, "{what}");
        }
    }

    /// Pins what the submitter could not reach, durably, before the lane's first delete.
    async fn pin_the_rest(&mut self) -> Result<(), Ousted> {
        let (progress, lane) = (&self.progress, self.lane.lane);
        let is_unpinned = |node| progress.is_pending_in(lane, node) && !progress.pins.contains_key(&node);
        let pinning = pin_all(&self.core.registry, &self.progress.graph, is_unpinned);
        let pins =
            self.core.interrupt.run_until_cancelled(pinning).await.map(|pinning| pinning.pins).unwrap_or_default();
        pins.into_iter().for_each(|pin| self.journal.record(pin.node, pin.fact));
        while !self.journal.is_flushed() {
            self.journal.send(&self.progress);
            self.journal.committed().await?.into_iter().for_each(|event| self.progress.apply(event));
        }
        Ok(())
    }

    async fn drive(&mut self, follower: Follower) -> Result<(), Ousted> {
        if self.drain_until.is_some() {
            return Ok(());
        }
        let (news_sender, mut news) = mpsc::channel(1);
        let gatherer = news::gather(self.core.db.clone(), self.loaded.clone(), follower, news_sender);
        let _gatherer = AbortOnDropHandle::new(tokio::spawn(gatherer));
        let (permit_sender, mut permits) = mpsc::unbounded_channel();
        self.take_seats(&permit_sender);
        self.admit_ready(self.snapshot.heads[self.lane.lane as usize].record.epoch > 1);
        let interrupt = self.core.interrupt.clone();
        let interrupted = interrupt.cancelled();
        tokio::pin!(interrupted);
        loop {
            self.attend_to_clock();
            self.journal.send(&self.progress);
            let is_draining = self.drain_until.is_some();
            if self.flights.is_empty()
                && self.journal.is_flushed()
                && (is_draining || self.progress.is_settled(self.lane.lane))
            {
                self.seats.clear();
                return Ok(());
            }
            let drained = self.drain_until.filter(|_| !self.flights.is_empty());
            let alarm = [self.schedule.next_alarm(), self.journal.troubles_due(), drained].into_iter().flatten().min();
            let may_start = !self.journal.is_full();
            tokio::select! {
                biased;
                () = &mut interrupted, if !is_draining => self.begin_draining(),
                events = self.journal.committed() => self.absorb(events?),
                Some(news) = news.recv() => {
                    self.hear(news?);
                    self.admit_ready(false);
                }
                Some(node) = self.acceptances.recv() => self.note_accepted(node),
                landing = self.flights.landing() => {
                    self.land(landing);
                    while let Some(landing) = self.flights.try_landing() {
                        self.land(landing);
                    }
                }
                Some(permit) = permits.recv(), if may_start => {
                    for permit in std::iter::once(permit).chain(std::iter::from_fn(|| permits.try_recv().ok())) {
                        self.spend(permit?);
                    }
                }
                () = sleep_until(alarm) => {}
            }
        }
    }

    /// A lane's declared limits hold from its start, also for targets that it reaches only later.
    fn take_seats(&mut self, permits: &PermitSender) {
        let graph = self.progress.graph.clone();
        for (_, item) in graph.doomed().filter(|(node, item)| {
            item.lane == self.lane.lane && !matches!(self.progress.status(*node), Status::Gone(_))
        }) {
            let target = &graph.targets[item.target as usize];
            self.seats
                .entry(item.target)
                .or_insert_with(|| self.shift.targets.seat(item.target, target, permits.clone()));
        }
    }

    fn attend_to_clock(&mut self) {
        let now = Instant::now();
        for (node, cause) in self.schedule.ring_alarms(now) {
            self.fail(node, &cause);
        }
        for (target, permits) in self.schedule.take_wishes() {
            self.seats.get(&target).inspect(|seat| seat.want(permits));
        }
        if let Some(drain_until) = self.drain_until {
            // An accepted delete goes on without us, so there is nothing to wait for.
            let cut_off =
                self.flights.nodes().into_iter().filter(|node| now >= drain_until || self.accepted.contains(node));
            cut_off.for_each(|node| self.flights.dismiss(node));
        }
    }

    fn begin_draining(&mut self) {
        self.seats.clear();
        self.drain_until.get_or_insert(Instant::now() + DRAIN);
    }

    fn admit_ready(&mut self, are_in_doubt: bool) {
        let now = Instant::now();
        for node in self.progress.take_ready() {
            if self.progress.is_pending_in(self.lane.lane, node) {
                self.in_doubt[node as usize] |= are_in_doubt;
                self.schedule.admit(node, self.progress.accepted.contains(&node), now);
            }
        }
    }

    fn spend(&mut self, permit: Permit) {
        if self.drain_until.is_some() || self.core.interrupt.is_cancelled() || !self.shift.session.is_trusted() {
            return;
        }
        if let Some(next) = self.schedule.next(permit.target, Instant::now()) {
            self.flights.launch(&self.progress, next, self.in_doubt[next.0 as usize], permit);
        }
    }

    fn note_accepted(&mut self, node: NodeIndex) {
        if self.flights.is_flying(node) && self.accepted.insert(node) {
            self.journal.record(node, Fact::Accepted);
        }
    }

    fn land(&mut self, Landing { node, outcome, permit, is_accepted }: Landing) {
        let error = match outcome {
            Ok(fact) => {
                if let Fact::Gone { evidence, .. } = fact {
                    permit.succeeded();
                    self.core.metrics.outcome(match evidence {
                        Evidence::Observed => "gone",
                        Evidence::NeverSeen => "already_absent",
                        Evidence::Unverified => "unverified",
                    });
                }
                return self.journal.record(node, fact);
            }
            Err(error) => error,
        };
        if !is_accepted && self.accepted.remove(&node) {
            self.journal.record(node, Fact::Settled);
        }
        match self.schedule.failed(node, &error, &*self.core.options.retry, (Instant::now(), self.random.f64())) {
            AfterFailure::Fail(cause) => self.fail(node, &cause),
            AfterFailure::Retry { slows_target } => {
                if slows_target {
                    permit.overloaded();
                }
                let resource = &self.progress.graph.node(node).name;
                tracing::debug!(resource, %error, "will retry");
                self.core.metrics.retry(if error.class() == ErrorClass::Overloaded { "overload" } else { "error" });
                let reason = bounded_cause(&format!("is being retried: {error}"));
                self.journal.set_trouble(node, Some(Blocker::of(bounded_cause(resource), reason)));
            }
        }
    }

    fn fail(&mut self, node: NodeIndex, cause: &str) {
        self.core.metrics.outcome("failed");
        if self.core.is_worker.load(Ordering::Relaxed) {
            let (stack, resource) = (&self.snapshot.manifest.record.name, &self.progress.graph.node(node).name);
            tracing::warn!(stack, teardown = %self.lane.teardown, resource, cause = bounded_cause(cause), "a delete failed");
        }
        self.in_doubt[node as usize] = true;
        self.journal.record(node, Fact::Failed { round: self.progress.round, cause: bounded_cause(cause) });
    }

    fn dismiss(&mut self, node: NodeIndex) {
        self.schedule.dismiss(node);
        self.flights.dismiss(node);
        self.accepted.remove(&node);
        self.journal.set_trouble(node, None);
    }

    /// Only here, once they are durable, do outcomes free what depends on them.
    fn absorb(&mut self, events: Vec<Event>) {
        for event in events {
            match event.fact {
                Fact::Gone { .. } | Fact::Failed { .. } => self.dismiss(event.node),
                Fact::Pinned(_) => self.schedule.resume(event.node),
                Fact::Accepted | Fact::Settled => {}
            }
            self.progress.apply(event);
        }
        self.admit_ready(false);
        let _ = self.loaded.commits.send(());
    }

    fn hear(&mut self, News { manifest, events }: News) {
        self.snapshot.manifest = manifest;
        if self.progress.read_inbox(&self.snapshot.manifest.record.inbox) {
            let graph = self.progress.graph.clone();
            for (node, _) in graph.doomed() {
                if self.progress.status(node) == Status::Abandoned {
                    self.dismiss(node);
                }
            }
        }
        if self.snapshot.manifest.record.is_cancelled() {
            self.begin_draining();
        }
        events.into_iter().for_each(|event| self.progress.apply(event));
    }
}
