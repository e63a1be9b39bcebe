//! Hands one worker's share of a target's permits to its lanes, in turn.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;

use super::brake::Brake;
use super::wishes::Wishes;
use crate::error::Error;
use crate::lock::lock;
use crate::plan::Limits;
use crate::plan::TargetIndex;

/// A start time that was missed by more than this is dropped, so that missed ones cause no burst.
const START_TOLERANCE: Duration = Duration::from_millis(25);
/// The last one is dropped too if it is later than this and than a tenth of the rate's interval, as another worker's
/// may be about to come.
const LATEST_START: Duration = Duration::from_millis(100);

/// What a gate tells a lane.
pub(crate) enum Notice {
    Slot(Slot),
    /// The target has been down for this long, with this answer. It is repeated while that lasts.
    Down(TargetIndex, Duration, String),
    /// Why no permit will come.
    Failed(Error),
}

pub(crate) type NoticeSender = mpsc::UnboundedSender<Notice>;

/// Tells a gate's lanes apart.
pub(super) type SeatNumber = u64;

pub(super) struct Gate {
    state: Mutex<GateState>,
    pub is_local: bool,
    /// Tells the ledger's sync that demand or feedback changed.
    pub stirred: Notify,
    /// Tells those who hold permits that calls may be allowed again.
    pub unbraked: Notify,
}

#[derive(Default)]
pub(super) struct GateState {
    pub seats: BTreeMap<SeatNumber, SeatState>,
    pub next_seat: SeatNumber,
    /// The seats that want a permit. Each goes to the back after one, so none starves another.
    pub turns: VecDeque<SeatNumber>,
    /// The strictest of the seats' limits.
    pub declared: Limits,
    /// The limits that `usable` and `starts` were worked out under.
    pub enforced: Limits,
    pub wanted: u64,
    pub in_use: u32,
    /// How many permits may be out at once. Never more than the ledger gives this worker.
    pub usable: u32,
    /// The whole fleet's limit, as the ledger last said.
    pub limit: u32,
    /// Under a rate, the times at which attempts may start.
    pub starts: Option<VecDeque<Instant>>,
    pub last_start: Option<Instant>,
    /// The ledger's next start, as this worker's last reservation left it.
    pub reserved_until: Duration,
    /// The last start time that it reserved has passed unused.
    pub has_missed_start: bool,
    pub brake: Brake,
    pub is_local: bool,
}

pub(super) struct SeatState {
    pub target: TargetIndex,
    pub notices: NoticeSender,
    pub limits: Limits,
    pub wishes: Wishes<NoticeSender>,
}

/// One of the places that a target's limit counts. Dropping it gives it back.
pub(crate) struct Slot {
    gate: Option<Arc<Gate>>,
    /// The generation of the limit under which it was given.
    pub(super) generation: u64,
    /// The number of the trial that it may make of a target that is down, until it has made it.
    pub(super) trial: Option<u32>,
    /// The target's index in the graph of the lane that asked.
    pub(super) target: TargetIndex,
    pub(super) seat: SeatNumber,
}

impl Gate {
    pub(super) fn new(is_local: bool) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::new(GateState { is_local, ..GateState::default() }),
            is_local,
            stirred: Notify::new(),
            unbraked: Notify::new(),
        })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, GateState> {
        lock(&self.state)
    }

    /// Changes the state, and then hands out whatever permits that frees.
    pub(super) fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut GateState) -> T) -> T {
        let mut state = self.state();
        let result = change(&mut state);
        state.dispatch(self);
        result
    }

    pub(super) fn stir<T>(self: &Arc<Self>, change: impl FnOnce(&mut GateState) -> T) -> T {
        let result = self.update(change);
        self.stirred.notify_one();
        result
    }
}

impl GateState {
    pub(super) fn is_deserted(&self) -> bool {
        self.seats.is_empty() && self.in_use == 0
    }

    pub(super) fn tell_all(&self, notice: impl Fn(TargetIndex) -> Notice) {
        for seat in self.seats.values() {
            let _ = seat.notices.send(notice(seat.target));
        }
    }

    /// Whether it has reserved a start time that it still has a use for, or is to replace one that it missed.
    pub(super) fn awaits_start(&self) -> bool {
        self.wanted > 0 && self.starts.as_ref().is_some_and(|starts| !starts.is_empty() || self.has_missed_start)
    }

    /// Whether a probe must borrow a place. Under a rate that would cost some delete its start. But only a worker
    /// that holds a permit is given the trials of a target that is down, so it asks for one until a trial is there.
    pub(super) fn probes_need_places(&self) -> bool {
        self.enforced.start_interval().is_none() || (self.brake.is_down() && self.brake.trial.is_none())
    }

    pub(super) fn demand(&self) -> u32 {
        u32::try_from(self.wanted).unwrap_or(u32::MAX).saturating_add(self.in_use)
    }

    /// When the next attempt may start, if only a pause or the rate holds it back.
    pub(super) fn next_start(&self) -> Option<Instant> {
        self.brake.pause_end().or_else(|| self.starts.as_ref()?.front().copied().filter(|_| self.has_room()))
    }

    pub(super) fn declare(&mut self, limits: Limits) {
        self.declared = limits;
        if self.is_local {
            self.enforced = limits;
            self.usable = limits.concurrency().unwrap_or(1);
        }
    }

    fn has_room(&self) -> bool {
        let is_enforced = self.enforced.stricter(self.declared) == self.enforced;
        self.wanted > 0 && self.in_use < self.usable && is_enforced && self.brake.allows_start()
    }

    fn take_start(&mut self) -> bool {
        let Some(starts) = &mut self.starts else { return true };
        let now = Instant::now();
        while starts.get(1).is_some_and(|second| *second <= now) && starts[0] + START_TOLERANCE < now {
            starts.pop_front();
        }
        let Some(start) = starts.pop_front_if(|start| *start <= now) else { return false };
        let latest = LATEST_START.max(self.enforced.start_interval().unwrap_or_default() / 10);
        // A trial is the only call that anybody makes, and would pass to a probe while its start was replaced.
        if starts.is_empty() && now - start > latest && self.brake.trial.is_none() {
            self.has_missed_start = true;
            return false;
        }
        if now > start + START_TOLERANCE {
            // The rest move back by as much as this one was late, which keeps them apart.
            starts.iter_mut().for_each(|later| *later += now - start);
        }
        self.last_start = Some(now);
        true
    }

    fn dispatch(&mut self, gate: &Arc<Gate>) {
        while self.has_room() && self.take_start() {
            let Some(number) = self.turns.pop_front() else { return };
            let Some(seat) = self.seats.get_mut(&number) else { continue };
            let borrower = seat.wishes.take();
            self.wanted -= 1;
            self.turns.extend((seat.wishes.count() > 0).then_some(number));
            let (generation, trial) = (self.brake.generation, self.brake.trial.take());
            let slot = Slot { gate: Some(gate.clone()), generation, trial, target: seat.target, seat: number };
            match borrower.as_ref().unwrap_or(&seat.notices).send(Notice::Slot(slot)).map_err(|unsent| unsent.0) {
                Ok(()) => self.in_use += 1,
                // Its drop would take the lock that is held here.
                Err(Notice::Slot(mut unsent)) => unsent.gate = None,
                Err(_) => {}
            }
        }
    }
}

impl Slot {
    pub(super) fn gate(&self) -> Option<&Arc<Gate>> {
        self.gate.as_ref()
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(gate) = self.gate.take() {
            gate.stir(|state| {
                state.in_use -= 1;
                state.brake.trial = state.brake.trial.or(self.trial);
            });
        }
    }
}
