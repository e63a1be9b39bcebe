//! The owner's loop: permits in, attempts out, outcomes committed.

mod messages;
mod outcomes;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::attempt::{LaneContext, Message};
use super::attempts::Attempts;
use super::changes::{self, Changes};
use super::journal::{Journal, Ousted};
use super::pinning::pin_all;
use super::schedule::Schedule;
use super::stopwatch::Stopwatch;
use crate::error::Error;
use crate::fleet::{Context, SessionState};
use crate::plan::{NodeIndex, TargetIndex};
use crate::state::{Follower, Loaded, Status, TeardownState};
use crate::stored::Snapshot;
use crate::stored::keys::LaneId;
use crate::stored::notes::HeldBy;
use crate::targets::{Notice, NoticeSender, Permit, Seat};
use crate::time::{WallMillis, sleep_until};

/// How long calls in flight get to finish when the lane is interrupted or cancelled.
const DRAIN: Duration = Duration::from_secs(1);

pub(super) struct Runner {
    context: Arc<Context>,
    session: Arc<SessionState>,
    lane: LaneId,
    loaded: Arc<Loaded>,
    snapshot: Snapshot,
    state: TeardownState,
    schedule: Schedule,
    journal: Journal,
    attempts: Attempts,
    messages: mpsc::UnboundedReceiver<(NodeIndex, Message)>,
    seats: BTreeMap<TargetIndex, Seat>,
    /// The resources that an earlier owner or round may have sent a delete for.
    in_doubt: Vec<bool>,
    /// For each resource that something made again depends on, the first such thing.
    needed_again: BTreeMap<NodeIndex, NodeIndex>,
    /// What held each resource at its last attempt.
    holders: BTreeMap<NodeIndex, Vec<HeldBy>>,
    stopwatch: Stopwatch,
    /// Each shared target's limit at the last attempt, and the changes that have yet to be noted.
    limits: BTreeMap<TargetIndex, u32>,
    limit_changes: Vec<(NodeIndex, WallMillis, u32)>,
    random: fastrand::Rng,
    drain_until: Option<Instant>,
}

impl Runner {
    /// Recovers the lane that `snapshot` shows this worker to own, and runs it until it ends or is
    /// interrupted.
    pub(super) async fn run(
        context: Arc<Context>,
        session: Arc<SessionState>,
        lane: LaneId,
        loaded: Arc<Loaded>,
        (snapshot, read_at): (Snapshot, Instant),
    ) -> Result<(), Ousted> {
        let mut state = TeardownState::new(&loaded.contents);
        state.read_inbox(&snapshot.manifest.record.inbox);
        let mut follower = Follower::new(snapshot.clone(), &loaded);
        follower.read_logs(&context.db, |record| state.apply(record)).await?;
        follower.ignore(lane.lane);

        let (sender, messages) = mpsc::unbounded_channel();
        let shared = LaneContext {
            graph: state.graph.clone(),
            engine: context.clone(),
            survivors: OnceLock::new(),
            session: session.lease.clone(),
            messages: sender,
            draining: CancellationToken::new(),
        };
        let traceparent = snapshot.manifest.record.traceparent.clone();
        let mut runner = Self {
            stopwatch: Stopwatch::new(context.db.environment.wall_millis()),
            holders: BTreeMap::new(),
            limits: BTreeMap::new(),
            limit_changes: Vec::new(),
            schedule: Schedule::new(state.graph.clone(), Instant::now()),
            journal: Journal::new(context.db.clone(), lane.clone(), snapshot.heads[lane.lane].clone()),
            attempts: Attempts::new(context.clone(), shared, traceparent),
            in_doubt: vec![false; state.graph.nodes.len()],
            needed_again: state.dependencies_of(&snapshot.manifest.record.inbox.made_again),
            seats: BTreeMap::new(),
            random: context.db.environment.fork(),
            drain_until: None,
            context,
            session,
            lane,
            loaded,
            snapshot,
            state,
            messages,
        };
        runner.log("running a lane");
        runner.pin_the_rest().await?;
        // Loading and pinning can take long, and nothing may start that was called off meanwhile.
        let mut records = Vec::new();
        if read_at.elapsed() > changes::FRESH_FOR {
            follower.refresh(&runner.context.db, |record| records.push(record)).await?;
        }
        runner.hear(Changes { manifest: follower.snapshot.manifest.clone(), records });
        runner.drive(follower).await?;
        let ends = runner.snapshot.manifest.record.is_cancelled() || runner.state.is_settled(runner.lane.lane);
        let (remaining, inbox) = (runner.state.remaining(runner.lane.lane), runner.snapshot.manifest.version);
        runner.log(if ends { "a lane has ended" } else { "giving a lane up" });
        runner.journal.leave(runner.snapshot, remaining, ends.then_some(inbox)).await
    }

    fn log(&self, what: &str) {
        if self.context.is_worker.load(Ordering::Relaxed) {
            let LaneId { teardown, lane } = &self.lane;
            let (stack, remaining) = (&self.snapshot.manifest.record.name, self.state.remaining(*lane));
            tracing::info!(stack, %teardown, lane = lane.0, remaining, "{what}");
        }
    }

    /// Pins what the submitter could not reach, durably, before the lane's first delete.
    async fn pin_the_rest(&mut self) -> Result<(), Ousted> {
        let (state, lane) = (&self.state, self.lane.lane);
        let is_unpinned = |node| state.is_pending_in(lane, node) && !state.pins.contains_key(&node);
        let pinning = pin_all(&self.context.registry, &self.state.graph, is_unpinned);
        let pins =
            self.context.interrupt.run_until_cancelled(pinning).await.map(|pinning| pinning.pins).unwrap_or_default();
        pins.into_iter().for_each(|pin| self.journal.record(pin.node, pin.fact));
        while !self.journal.is_flushed() {
            self.journal.send(&self.state);
            self.journal.committed().await?.into_iter().for_each(|record| self.state.apply(record));
        }
        Ok(())
    }

    async fn drive(&mut self, follower: Follower) -> Result<(), Ousted> {
        if self.drain_until.is_some() {
            return Ok(());
        }
        let (changes_sender, mut changes) = mpsc::channel(1);
        let gatherer = changes::gather(self.context.db.clone(), self.loaded.clone(), follower, changes_sender);
        let _gatherer = AbortOnDropHandle::new(tokio::spawn(gatherer));
        let (notice_sender, mut notices) = mpsc::unbounded_channel();
        self.take_seats(&notice_sender);
        self.admit_ready(self.snapshot.heads[self.lane.lane].record.epoch > 1);
        let interrupt = self.context.interrupt.clone();
        let interrupted = interrupt.cancelled();
        tokio::pin!(interrupted);
        loop {
            self.attend_to_clock();
            self.journal.send(&self.state);
            let is_draining = self.drain_until.is_some();
            if self.attempts.is_empty()
                && self.journal.is_flushed()
                && (is_draining || self.state.is_settled(self.lane.lane))
            {
                self.seats.clear();
                return Ok(());
            }
            let drained = self.drain_until.filter(|_| self.attempts.any_is_running());
            let alarm = [self.schedule.next_alarm(), self.journal.troubles_due(), drained].into_iter().flatten().min();
            let may_start = !self.journal.is_full();
            tokio::select! {
                biased;
                () = &mut interrupted, if !is_draining => self.begin_draining(),
                records = self.journal.committed() => self.absorb(records?),
                Some(changes) = changes.recv() => {
                    self.hear(changes?);
                    self.admit_ready(false);
                }
                Some((node, message)) = self.messages.recv() => self.take_message(node, message),
                finished = self.attempts.finished() => {
                    // What an attempt said comes before its end.
                    while let Ok((node, message)) = self.messages.try_recv() {
                        self.take_message(node, message);
                    }
                    finished.into_iter().for_each(|finished| self.finish(finished));
                }
                Some(notice) = notices.recv(), if may_start => {
                    for notice in std::iter::once(notice).chain(std::iter::from_fn(|| notices.try_recv().ok())) {
                        self.take_notice(notice)?;
                    }
                }
                () = sleep_until(alarm) => {}
            }
        }
    }

    /// A lane's declared limits hold from its start, also for targets that it reaches only later.
    fn take_seats(&mut self, notices: &NoticeSender) {
        let graph = self.state.graph.clone();
        for (_, item) in graph
            .doomed()
            .filter(|(node, item)| item.lane == self.lane.lane && !matches!(self.state.status(*node), Status::Gone(_)))
        {
            let target = &graph.targets[item.target];
            self.seats
                .entry(item.target)
                .or_insert_with(|| self.session.targets.seat(item.target, target, notices.clone()));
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
        if self.drain_until.is_some_and(|until| now >= until) {
            self.attempts.dismiss_all();
        }
    }

    fn begin_draining(&mut self) {
        self.seats.clear();
        self.attempts.drain();
        self.drain_until.get_or_insert(Instant::now() + DRAIN);
    }

    fn admit_ready(&mut self, are_in_doubt: bool) {
        let now = Instant::now();
        for node in self.state.take_ready() {
            if !self.state.is_pending_in(self.lane.lane, node) {
                continue;
            }
            self.in_doubt[node] |= are_in_doubt;
            if !self.fail_if_needed_again(node) {
                self.schedule.admit(node, self.state.accepted.contains(&node), now);
            }
        }
    }

    fn fail_if_needed_again(&mut self, node: NodeIndex) -> bool {
        let Some(dependent) = self.needed_again.get(&node) else { return false };
        let name = &self.state.graph.node(*dependent).name;
        self.fail(node, &format!("`{name}` depends on it, and exists again; start anew with --restart"));
        true
    }

    fn take_notice(&mut self, notice: Notice) -> Result<(), Error> {
        match notice {
            Notice::Slot(slot) => self.spend(Permit::new(slot)),
            Notice::Down(target, outage, cause) => {
                for (node, cause) in self.schedule.give_up_on(target, outage, &cause, Instant::now()) {
                    self.fail(node, &cause);
                }
            }
            Notice::Failed(error) => return Err(error),
        }
        Ok(())
    }

    fn spend(&mut self, permit: Permit) {
        if self.drain_until.is_some() || self.context.interrupt.is_cancelled() || !self.session.lease.is_trusted() {
            return;
        }
        // Broken resources tend to be neighbours, so no fixed place in the queue would do.
        let share = if permit.is_for_another_resource() { self.random.f64() } else { 0.0 };
        if let Some(next) = self.schedule.next(permit.target, share, Instant::now()) {
            // A resume may have found that out since the resource was admitted.
            if self.fail_if_needed_again(next.0) {
                return;
            }
            if let Some(limit) =
                permit.limit().filter(|limit| self.limits.insert(permit.target, *limit) != Some(*limit))
            {
                self.limit_changes.push((next.0, self.stopwatch.wall(Instant::now()), limit));
            }
            self.attempts.start(&self.state, next, self.in_doubt[next.0], permit);
        }
    }
}
