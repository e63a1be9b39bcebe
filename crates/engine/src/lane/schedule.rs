//! Which of a lane's resources goes next: a state machine, with time and randomness passed in.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use winddown_core::text::format_duration;
use winddown_core::{ErrorClass, ResourceError, RetryContext, RetryPolicy};

use crate::plan::graph::Graph;
use crate::plan::{ByIndex, NodeIndex, TargetIndex};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Stage {
    Idle,
    /// Waiting out a start delay or a backoff, with no permit.
    Delayed,
    Queued,
    /// An attempt is running, or its outcome has yet to be committed.
    Out,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum Alarm {
    Deadline,
    Wake,
}

/// The history of a resource that has had an attempt fail.
#[derive(Default)]
struct History {
    failures: u32,
    overloads: u32,
    last_cause: String,
}

/// What becomes of a resource whose attempt failed.
#[derive(Debug, Eq, PartialEq)]
pub(super) enum AfterFailure {
    Retry,
    Fail(String),
}

pub(super) struct Schedule {
    graph: Arc<Graph>,
    stages: Vec<Stage>,
    /// For each target. Entries whose stage is no longer `Queued` are skipped.
    queues: ByIndex<TargetIndex, VecDeque<NodeIndex>>,
    /// Permits to ask each target for.
    wishes: BTreeMap<TargetIndex, u64>,
    alarms: BinaryHeap<Reverse<(Instant, Alarm, NodeIndex)>>,
    histories: ByIndex<NodeIndex, History>,
    wake_times: ByIndex<NodeIndex, Instant>,
    began: Instant,
    /// For each node that was admitted, how many milliseconds after `began` that was.
    admitted: Vec<u32>,
    /// For each whose first attempt has begun, how many nanoseconds after `began` its time runs out.
    deadlines: Vec<Option<NonZeroU64>>,
}

impl Schedule {
    pub(super) fn new(graph: Arc<Graph>, now: Instant) -> Self {
        Self {
            stages: vec![Stage::Idle; graph.nodes.len()],
            began: now,
            admitted: vec![0; graph.nodes.len()],
            deadlines: vec![None; graph.nodes.len()],
            graph,
            queues: ByIndex::default(),
            wishes: BTreeMap::new(),
            alarms: BinaryHeap::new(),
            histories: ByIndex::default(),
            wake_times: ByIndex::default(),
        }
    }

    /// Takes in a resource that nothing holds any more. One whose delete is under way goes first, so
    /// that it counts against the target's limit before any new one starts.
    pub(super) fn admit(&mut self, node: NodeIndex, is_under_way: bool, now: Instant) {
        let Some(delay) = self.graph.item(node).map(|item| item.start_delay()) else { return };
        if self.stages[node] == Stage::Idle {
            self.admitted[node] = u32::try_from((now - self.began).as_millis()).unwrap_or(u32::MAX);
        }
        match self.stages[node] {
            Stage::Idle if is_under_way || delay.is_zero() => self.enqueue(node, is_under_way),
            Stage::Idle => self.delay(node, now + delay),
            _ => {}
        }
    }

    pub(super) fn admitted_at(&self, node: NodeIndex) -> Option<Instant> {
        (self.stages[node] != Stage::Idle).then(|| self.began + Duration::from_millis(self.admitted[node].into()))
    }

    /// Sends a resource round again at once, now that its pin is durable.
    pub(super) fn resume(&mut self, node: NodeIndex) {
        if self.stages[node] == Stage::Out {
            self.enqueue(node, true);
        }
    }

    /// Forgets a resource that has an outcome or was abandoned.
    pub(super) fn dismiss(&mut self, node: NodeIndex) {
        (self.stages[node], self.deadlines[node]) = (Stage::Idle, None);
        self.histories.remove(&node);
        self.wake_times.remove(&node);
    }

    pub(super) fn take_wishes(&mut self) -> BTreeMap<TargetIndex, u64> {
        std::mem::take(&mut self.wishes)
    }

    /// The resource to spend one of `target`'s permits on, and its deadline. It is the first in the queue, or the
    /// one that is `share` of the way down it.
    pub(super) fn next(&mut self, target: TargetIndex, share: f64, now: Instant) -> Option<(NodeIndex, Instant)> {
        let queue = self.queues.get_mut(&target)?;
        let node = std::iter::from_fn(|| queue.remove((queue.len() as f64 * share) as usize))
            .find(|node| self.stages[*node] == Stage::Queued)?;
        self.stages[node] = Stage::Out;
        let after_began = (now - self.began + self.graph.item(node)?.timeout()).as_nanos();
        let after_began = NonZeroU64::new(u64::try_from(after_began).unwrap_or(u64::MAX));
        self.deadlines[node].get_or_insert(after_began.unwrap_or(NonZeroU64::MIN));
        Some((node, self.deadline(node)?))
    }

    fn deadline(&self, node: NodeIndex) -> Option<Instant> {
        self.deadlines[node].map(|nanoseconds| self.began + Duration::from_nanos(nanoseconds.get()))
    }

    /// While the target `is_down`, no resource spends attempts, and the target sets the pace.
    pub(super) fn failed(
        &mut self,
        node: NodeIndex,
        (error, is_down): (&ResourceError, bool),
        policy: &dyn RetryPolicy,
        (now, random): (Instant, f64),
    ) -> AfterFailure {
        let Some(deadline) = self.deadline(node) else { return AfterFailure::Fail(error.to_string()) };
        let history = self.histories.entry(node).or_default();
        let is_first = history.last_cause.is_empty();
        let is_overload = error.class() == ErrorClass::Overloaded;
        let is_outage = is_down && (is_overload || error.is_unavailable());
        if !is_outage {
            *(if error.uses_an_attempt() { &mut history.failures } else { &mut history.overloads }) += 1;
        }
        let is_late = now >= deadline;
        // A call that the deadline cut short says less than the full answer before it.
        if is_first || !is_late || is_overload {
            history.last_cause = error.to_string();
        } else if history.last_cause != error.message() {
            history.last_cause = format!("{error}; before that: {}", history.last_cause);
        }
        if is_late {
            return AfterFailure::Fail(self.timed_out(node));
        }
        let (failures, overloads) = if is_outage { (0, 0) } else { (history.failures, history.overloads) };
        let context = RetryContext::new(failures.max((!is_overload).into()), overloads.max(is_overload.into()), random);
        let Some(delay) = policy.next_delay(error, &context) else {
            return AfterFailure::Fail(match history.failures {
                0 | 1 => error.to_string(),
                attempts => format!("gave up after {attempts} attempts: {error}"),
            });
        };
        self.alarms.push(Reverse((deadline, Alarm::Deadline, node)));
        self.delay(node, now + delay.min(deadline - now));
        AfterFailure::Retry
    }

    pub(super) fn next_alarm(&self) -> Option<Instant> {
        self.alarms.peek().map(|Reverse((time, ..))| *time)
    }

    /// Queues the resources whose delay is over, and gives those whose time ran out while they waited.
    pub(super) fn ring_alarms(&mut self, now: Instant) -> Vec<(NodeIndex, String)> {
        let mut expired = Vec::new();
        while let Some(&Reverse((time, alarm, node))) = self.alarms.peek().filter(|Reverse((time, ..))| *time <= now) {
            self.alarms.pop();
            let deadline = self.deadline(node);
            match (alarm, self.stages[node]) {
                (Alarm::Wake, Stage::Delayed) if self.wake_times.get(&node) == Some(&time) => {
                    self.wake_times.remove(&node);
                    // A retry's time is running, so it goes ahead of those that have not begun.
                    self.enqueue(node, deadline.is_some());
                }
                (Alarm::Deadline, Stage::Delayed | Stage::Queued) if deadline == Some(time) => {
                    self.stages[node] = Stage::Out;
                    expired.push((node, self.timed_out(node)));
                }
                _ => {}
            }
        }
        expired
    }

    /// Gives the resources that have waited out their whole timeout in an outage of `target`.
    pub(super) fn give_up_on(
        &mut self,
        target: TargetIndex,
        outage: Duration,
        cause: &str,
        now: Instant,
    ) -> Vec<(NodeIndex, String)> {
        let mut expired = Vec::new();
        for &node in self.queues.get(&target).into_iter().flatten() {
            let Some(item) = self.graph.item(node).filter(|item| item.timeout() <= outage) else { continue };
            let waited = now.saturating_duration_since(self.admitted_at(node).unwrap_or(now) + item.start_delay());
            if self.stages[node] == Stage::Queued && waited >= item.timeout() {
                self.stages[node] = Stage::Out;
                expired.push((
                    node,
                    format!("timed out after {}: its target is down: {cause}", format_duration(item.timeout())),
                ));
            }
        }
        expired
    }

    fn timed_out(&self, node: NodeIndex) -> String {
        let timeout = self.graph.item(node).map(|item| item.timeout()).unwrap_or_default();
        let cause = self.histories.get(&node).map_or("", |history| &history.last_cause);
        format!("timed out after {}: {cause}", format_duration(timeout))
    }

    fn delay(&mut self, node: NodeIndex, until: Instant) {
        self.stages[node] = Stage::Delayed;
        self.wake_times.insert(node, until);
        self.alarms.push(Reverse((until, Alarm::Wake, node)));
    }

    fn enqueue(&mut self, node: NodeIndex, goes_first: bool) {
        let Some(target) = self.graph.item(node).map(|item| item.target) else { return };
        self.stages[node] = Stage::Queued;
        let queue = self.queues.entry(target).or_default();
        if goes_first {
            queue.push_front(node);
        } else {
            queue.push_back(node);
        }
        *self.wishes.entry(target).or_default() += 1;
    }
}
