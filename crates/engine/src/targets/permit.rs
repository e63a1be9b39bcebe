//! The right to load a target with one attempt, and the way to say how the target fared.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use tokio::time::Instant;
use winddown_core::{ErrorClass, ResourceError};

use super::brake::Trial;
use super::gate::{Gate, SeatNumber, Slot};
use super::health::LONGEST_PAUSE;
use super::seat::Loan;
use crate::plan::TargetIndex;
use crate::stored::log::bounded_cause;
use crate::time::sleep_until;

/// A resource that was turned away this often while others were served no longer pauses them.
const OWN_REFUSALS_TO_LOSE_PAUSE: u32 = 2;

/// How one resource has fared at its target, which tells its own troubles from the target's.
#[derive(Default)]
pub(crate) struct Standing {
    /// How many answers the gate had counted when the resource was last turned away.
    answers_at_refusal: Option<u64>,
    /// How often it was turned away again after others had been answered.
    own_refusals: u32,
    has_met_overload: bool,
    has_met_conflict: bool,
}

/// Dropping it gives it back.
pub(crate) struct Permit {
    /// A local target has none: it is this machine, and nothing is learned about it.
    shared: Option<Arc<Gate>>,
    /// It has none while it is set aside.
    slot: Option<Slot>,
    seat: SeatNumber,
    generation: u64,
    /// Its calls are the trial of a target that is down, until one is turned away.
    is_on_trial: bool,
    has_succeeded: bool,
    /// When its latest call was let through.
    cleared: Option<Instant>,
    pub target: TargetIndex,
}

impl Permit {
    pub(crate) fn new(slot: Slot) -> Self {
        let shared = slot.gate().filter(|gate| !gate.is_local).cloned();
        let (seat, generation, target) = (slot.seat, slot.generation, slot.target);
        Self {
            shared,
            slot: Some(slot),
            seat,
            generation,
            is_on_trial: false,
            has_succeeded: false,
            cleared: None,
            target,
        }
    }

    pub(crate) fn is_local(&self) -> bool {
        self.shared.is_none()
    }

    /// The present limit of a shared target.
    pub(crate) fn limit(&self) -> Option<u32> {
        self.shared.as_ref().map(|gate| gate.state().limit)
    }

    /// Whether it is a trial that should not go to the first in the queue.
    pub(crate) fn is_for_another_resource(&self) -> bool {
        self.slot.as_ref().and_then(|slot| slot.trial).is_some_and(|number| Trial::of(number) != Trial::Retry)
    }

    /// Waits until the target may be called: the permit has its place, the pause is over, and the target is up or
    /// this call is its trial.
    pub(crate) async fn clearance(&mut self) {
        let Some(gate) = &self.shared else { return };
        let mut held_back = None;
        loop {
            let unbraked = gate.unbraked.notified();
            self.is_on_trial |= self.slot.as_mut().and_then(|slot| slot.trial.take()).is_some();
            let (lacks_place, pause_end) = {
                let mut state = gate.state();
                let lacks_place = self.slot.is_none() && state.probes_need_places();
                let pause_end = state.brake.pause_end();
                if !lacks_place && pause_end.is_none() {
                    let brake = &mut state.brake;
                    self.is_on_trial = brake.is_down() && (self.is_on_trial || brake.trial.take().is_some());
                    if self.is_on_trial || !brake.is_down() {
                        self.cleared = Some(Instant::now());
                        return;
                    }
                }
                (lacks_place, pause_end)
            };
            if lacks_place {
                drop(held_back.take());
                self.slot = borrow(gate, self.seat).await;
                self.generation = self.slot.as_ref().map_or(self.generation, |slot| slot.generation);
                continue;
            }
            held_back.get_or_insert_with(|| HeldBack::at(gate));
            tokio::select! {
                biased;
                () = unbraked => {}
                () = sleep_until(pause_end) => {}
            }
        }
    }

    /// Why there has been no clearance.
    pub(crate) fn hindrance(&self) -> String {
        match self.shared.as_ref().map(|gate| gate.state()).as_ref().map(|state| &state.brake) {
            Some(brake) if brake.pause_end().is_some() => format!("its target has asked for a pause: {}", brake.cause),
            Some(brake) if brake.is_down() => format!("its target is down: {}", brake.cause),
            _ => "its delete was accepted, but its target had no room for another probe".into(),
        }
    }

    pub(crate) fn is_target_down(&self) -> bool {
        self.shared.as_ref().is_some_and(|gate| gate.state().brake.is_down())
    }

    pub(crate) fn answered(&self) {
        let Some(gate) = &self.shared else { return };
        let is_back = {
            let brake = &mut gate.state().brake;
            let was_down = brake.is_down();
            brake.answered(self.cleared.unwrap_or_else(Instant::now));
            was_down && !brake.is_down()
        };
        if is_back {
            gate.stir(|_| ());
            gate.unbraked.notify_waiters();
        }
    }

    /// Counts towards a higher limit, once.
    pub(crate) fn succeeded(&mut self) {
        self.answered();
        if let Some(gate) = self.shared.as_ref().filter(|_| !std::mem::replace(&mut self.has_succeeded, true)) {
            gate.stir(|state| state.brake.fresh.successes = state.brake.fresh.successes.saturating_add(1));
        }
    }

    /// `identity` is whatever tells the resource from others, also from one teardown to the next.
    pub(crate) fn failed(&mut self, error: &ResourceError, standing: &mut Standing, identity: &[u8]) {
        let Some(gate) = self.shared.clone() else { return };
        if error.is_conflict() {
            self.answered();
            let is_first = !std::mem::replace(&mut standing.has_met_conflict, true);
            gate.stir(|state| state.brake.fresh.conflicted(self.generation, is_first.into()));
        } else if error.class() == ErrorClass::Overloaded || error.is_unavailable() {
            self.turned_away(&gate, error, standing, identity);
        } else if error.is_blocked() || error.class() != ErrorClass::Retry {
            self.answered();
        }
    }

    fn turned_away(&mut self, gate: &Arc<Gate>, error: &ResourceError, standing: &mut Standing, identity: &[u8]) {
        self.is_on_trial = false;
        let is_overload = error.class() == ErrorClass::Overloaded;
        let hash = Sha256::digest(identity);
        gate.stir(|state| {
            let brake = &mut state.brake;
            let before = standing.answers_at_refusal.replace(brake.answers);
            standing.own_refusals += u32::from(before.is_some_and(|answers| answers != brake.answers));
            // Only a resource's first overload says something new about the limit, and none does during an outage.
            if is_overload && !brake.is_down() && !std::mem::replace(&mut standing.has_met_overload, true) {
                brake.fresh.overload = brake.fresh.overload.max(Some(self.generation));
            }
            if let Some(pause) =
                error.retry_after().filter(|_| is_overload && standing.own_refusals < OWN_REFUSALS_TO_LOSE_PAUSE)
            {
                brake.paused_until = brake.paused_until.max(Some(Instant::now() + pause.min(LONGEST_PAUSE)));
                brake.fresh.paused_until = brake.paused_until;
            }
            if standing.own_refusals == 0 {
                brake.turned_away(
                    u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]),
                    bounded_cause(error.message()),
                );
            }
        });
    }

    /// Whether the target's limit is only what has been learned, and need not count deletes that were accepted.
    pub(crate) fn is_limit_learned(&self) -> bool {
        self.shared.as_ref().is_some_and(|gate| gate.state().enforced.concurrency().is_none())
    }

    /// Lets another resource have its place for now.
    pub(crate) fn set_aside(&mut self) {
        self.slot = None;
    }
}

/// Counts an attempt among those that a trial may be kept for.
struct HeldBack<'a>(&'a Arc<Gate>);

impl<'a> HeldBack<'a> {
    fn at(gate: &'a Arc<Gate>) -> Self {
        gate.state().brake.held_back += 1;
        Self(gate)
    }
}

impl Drop for HeldBack<'_> {
    fn drop(&mut self) {
        self.0.update(|state| state.brake.held_back -= 1);
    }
}

/// Waits for a place, for as long as a probe needs one.
async fn borrow(gate: &Arc<Gate>, seat: SeatNumber) -> Option<Slot> {
    let is_needless = async {
        loop {
            let unbraked = gate.unbraked.notified();
            if !gate.state().probes_need_places() {
                return;
            }
            unbraked.await;
        }
    };
    tokio::select! {
        biased;
        slot = Loan::ask(gate, seat).granted() => Some(slot),
        () = is_needless => None,
    }
}
