//! A lane's place at a gate, and its wishes for permits.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::gate::{Gate, GateState, Notice, NoticeSender, SeatNumber, SeatState, Slot};
use super::wishes::Wishes;
use crate::plan::{Limits, TargetIndex};

impl GateState {
    /// Changes a seat's wishes, and keeps the turns and the total in step. Nothing, if its lane has left.
    fn change_wishes<T>(
        &mut self,
        number: SeatNumber,
        change: impl FnOnce(&mut Wishes<NoticeSender>) -> T,
    ) -> Option<T> {
        let wishes = &mut self.seats.get_mut(&number)?.wishes;
        let (before, result) = (wishes.count(), change(wishes));
        match (before, wishes.count()) {
            (0, 1..) => self.turns.push_back(number),
            (1.., 0) => self.turns.retain(|other| *other != number),
            _ => {}
        }
        self.wanted = self.wanted - before + wishes.count();
        Some(result)
    }
}

/// Dropping it withdraws the lane's wishes and its declared limits.
pub(crate) struct Seat {
    gate: Arc<Gate>,
    number: SeatNumber,
}

impl Seat {
    pub(super) fn take(gate: &Arc<Gate>, target: TargetIndex, limits: Limits, notices: NoticeSender) -> Self {
        let seat = SeatState { target, notices, limits, wishes: Wishes::none() };
        let number = gate.stir(|state| {
            state.next_seat += 1;
            state.seats.insert(state.next_seat, seat);
            state.declare(state.declared.stricter(limits));
            state.next_seat
        });
        Self { gate: gate.clone(), number }
    }

    /// Asks for so many more permits.
    pub(crate) fn want(&self, permits: u64) {
        self.gate.stir(|state| state.change_wishes(self.number, |wishes| wishes.attempts += permits));
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        // The seat leaves the lock before it is dropped, as its channel may hold permits.
        let _seat = self.gate.stir(|state| {
            state.change_wishes(self.number, |wishes| *wishes = Wishes::none());
            let seat = state.seats.remove(&self.number);
            state.declare(state.seats.values().map(|seat| seat.limits).fold(Limits::new(), Limits::stricter));
            seat
        });
    }
}

/// One attempt's wish for a permit, in a turn of its lane. Dropping it withdraws the wish.
pub(super) struct Loan<'a> {
    gate: &'a Arc<Gate>,
    seat: SeatNumber,
    borrower: Option<u64>,
    /// It outlives its sender, so that no permit is dropped under the gate's lock.
    notices: mpsc::UnboundedReceiver<Notice>,
}

impl<'a> Loan<'a> {
    pub(super) fn ask(gate: &'a Arc<Gate>, seat: SeatNumber) -> Self {
        let (sender, notices) = mpsc::unbounded_channel();
        let borrower = gate.stir(|state| state.change_wishes(seat, |wishes| wishes.add_borrower(sender)));
        Self { gate, seat, borrower, notices }
    }

    /// It never comes once the lane has left the gate.
    pub(super) async fn granted(mut self) -> Slot {
        let Some(Notice::Slot(slot)) = self.notices.recv().await else { return std::future::pending().await };
        self.borrower = None;
        slot
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        if let Some(borrower) = self.borrower {
            self.gate.stir(|state| state.change_wishes(self.seat, |wishes| wishes.withdraw_borrower(borrower)));
        }
    }
}
