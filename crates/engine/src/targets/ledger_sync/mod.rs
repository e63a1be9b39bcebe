//! Keeps one worker's gate within its share of a shared target.
//!
//! The rule that keeps the limit: a gate's `usable` is lowered before a commit that gives permits
//! up, and raised only to what the ledger is known to give it.

mod round;

use std::sync::Arc;
use std::time::Duration;

use opentelemetry::KeyValue;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use winddown_core::store::{Key, SessionId, Version};

use super::gate::{Gate, GateState, Notice};
use super::rate::starts_to_reserve;
use super::status::TargetState;
use crate::plan::Limits;
use crate::stored::Db;
use crate::telemetry::Metrics;
use crate::time::sleep_until;

/// How often a holder looks for waiters. Unused permits are kept this long if none is known.
const HOLDER_POLL: Duration = Duration::from_millis(150);
/// A waiter is woken by a hint. Its polling, which backs that up, slows with its place in the queue.
const WAITER_POLL: Duration = Duration::from_millis(100);
const SLOWEST_POLL: Duration = Duration::from_secs(1);

pub(super) struct LedgerSync {
    db: Db,
    metrics: Arc<Metrics>,
    label: [KeyValue; 1],
    hash: String,
    me: SessionId,
    gate: Arc<Gate>,
    known: Known,
    turn_ends: Instant,
    /// When the ledger was last seen to have changed.
    ledger_moved: Instant,
    waiting_since: Option<Instant>,
    liveness_checked: Option<Instant>,
    /// When the lanes were last told that the target is down.
    outage_told: Option<Instant>,
    /// A commit's outcome is unknown. It could still land, until the ledger's version moves on.
    is_in_doubt: bool,
}

/// How things stood after the last sync.
#[derive(Default)]
struct Known {
    version: Option<Version>,
    limit: u32,
    held: u32,
    others_wait: bool,
    /// Its turn is over, and it stays only to use the start times that it has reserved.
    overstays: bool,
    successes_to_grow: Option<u32>,
    is_down: bool,
    /// It is down, and its next trial can be reserved only once a pause has ended.
    trial_awaits_pause: bool,
    state: Option<TargetState>,
    published: Limits,
    /// This worker's key in the queue, and how many are ahead of it.
    waiting: Option<(Key, Option<Version>, u32)>,
}

impl LedgerSync {
    pub(super) fn new(db: Db, metrics: Arc<Metrics>, target: &str, me: SessionId, gate: Arc<Gate>) -> Self {
        let (hash, label) = (crate::stored::keys::hashed(target), metrics.target_label(target));
        Self {
            db,
            metrics,
            label,
            hash,
            me,
            gate,
            known: Known::default(),
            turn_ends: Instant::now(),
            ledger_moved: Instant::now(),
            waiting_since: None,
            liveness_checked: None,
            outage_told: None,
            is_in_doubt: false,
        }
    }

    /// Runs until the gate is deserted, the store has nothing of this worker's, and `retire` agrees.
    pub(super) async fn run(mut self, closing: CancellationToken, retire: impl Fn() -> bool) {
        let mut pause = Duration::from_millis(2);
        loop {
            match self.sync().await {
                Ok(true) if self.is_in_doubt => continue,
                Ok(true) => pause = Duration::from_millis(2),
                outcome => {
                    if let Err(error) = outcome {
                        tracing::warn!(%error, "could not update a target's permits");
                        pause = SLOWEST_POLL;
                        if !error.is_outage() {
                            self.gate.state().tell_all(|_| Notice::Failed(error.clone()));
                        }
                    }
                    self.db.environment.pause(pause).await;
                    pause = (pause * 2).min(WAITER_POLL);
                    continue;
                }
            }
            if self.known.held == 0 && self.known.waiting.is_none() && self.known.published == Limits::new() && retire()
            {
                // Nobody here will hear of its recovery, so the last word must not stay an alarm.
                return self.show_state(TargetState::Healthy);
            }
            self.until_sync_is_due(&closing).await;
        }
    }

    fn show_state(&mut self, state: TargetState) {
        if self.known.state.replace(state) != Some(state) {
            TargetState::ALL
                .into_iter()
                .for_each(|each| self.metrics.target_state(&self.label, each.name(), each == state));
        }
    }

    async fn until_sync_is_due(&self, closing: &CancellationToken) {
        let poll = match &self.known.waiting {
            Some((_, _, ahead)) if self.known.held == 0 => Some((WAITER_POLL * (ahead + 1)).min(SLOWEST_POLL)),
            _ => (self.known.held > 0).then_some(HOLDER_POLL),
        };
        let timer = sleep_until(poll.map(|poll| Instant::now() + self.db.environment.jittered(poll)));
        let served = async {
            match &self.known.waiting {
                Some((key, version @ Some(_), _)) => self.db.store().changed(key, *version).await,
                _ => std::future::pending().await,
            }
        };
        tokio::pin!(timer, served);
        loop {
            let is_closing = closing.is_cancelled();
            let (is_due, next_start) = {
                self.gate.update(|_| ());
                let state = self.gate.state();
                (self.is_due(&state) || (state.is_deserted() && (is_closing || poll.is_none())), state.next_start())
            };
            if is_due {
                return;
            }
            tokio::select! {
                biased;
                () = &mut timer => return,
                () = &mut served => return,
                () = self.gate.stirred.notified() => {}
                () = sleep_until(next_start) => {}
                () = closing.cancelled(), if !is_closing => {}
            }
        }
    }

    fn is_due(&self, state: &GateState) -> bool {
        let known = &self.known;
        let has_spare = known.held > state.in_use.max(state.usable.min(state.demand()));
        let wants_more = state.demand() > known.held && known.held < known.limit.max(1) && state.usable == known.held;
        // A round of successes shares one commit.
        let has_earned = |needed: u32| state.brake.fresh.successes >= needed.max(known.held);
        let can_grow = state.wanted > 0 && known.successes_to_grow.is_some_and(has_earned);
        state.brake.has_news(known.is_down)
            || state.declared.stricter(known.published) != known.published
            || (has_spare && (known.others_wait || state.usable < known.held))
            || (wants_more && known.waiting.is_none())
            || (known.waiting.is_some() && state.demand() == 0)
            || can_grow
            || (known.trial_awaits_pause && state.brake.pause_end().is_none())
            || if known.overstays {
                !state.awaits_start() || state.has_missed_start
            } else {
                state.usable > 0 && starts_to_reserve(state, state.enforced) > 0
            }
    }
}
