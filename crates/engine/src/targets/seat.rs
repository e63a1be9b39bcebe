//! A lane's place at a gate, and its wishes for permits.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::mpsc;

use super::gate::{Gate, GateState, Notice, NoticeSender, Slot};
use crate::plan::{Limits, TargetIndex};

/// Tells a gate's lanes apart.
pub(super) type SeatNumber = u64;

pub(super) struct SeatState {
    pub target: TargetIndex,
    pub notices: NoticeSender,
    limits: Limits,
    /// How many permits the lane wants for new attempts.
    wanted: u64,
    /// Its attempts that have set their permit aside and need one for a probe, in the order in which they asked.
    /// They share the lane's turns, so that no number of them crowds out another lane.
    borrowers: BTreeMap<u64, NoticeSender>,
    next_borrower: u64,
    served_a_borrower_last: bool,
}

impl SeatState {
    pub(super) fn wishes(&self) -> u64 {
        self.wanted + self.borrowers.len() as u64
    }

    /// Strikes off one wish, of new attempts and borrowers in turn. Gives the borrower, if it was one's.
    pub(super) fn take_wish(&mut self) -> Option<NoticeSender> {
        let is_borrowers_turn = self.wanted == 0 || !self.served_a_borrower_last;
        let borrower = if is_borrowers_turn { self.borrowers.pop_first() } else { None };
        self.served_a_borrower_last = borrower.is_some();
        self.wanted -= u64::from(borrower.is_none());
        borrower.map(|(_, sender)| sender)
    }
}

impl GateState {
    /// Changes a seat's wishes, and keeps the turns and the total in step. Nothing, if its lane has left.
    fn change_wishes<T>(&mut self, number: SeatNumber, change: impl FnOnce(&mut SeatState) -> T) -> Option<T> {
        let seat = self.seats.get_mut(&number)?;
        let (before, result) = (seat.wishes(), change(seat));
        match (before, seat.wishes()) {
            (0, 1..) => self.turns.push_back(number),
            (1.., 0) => self.turns.retain(|other| *other != number),
            _ => {}
        }
        self.wanted = self.wanted - before + seat.wishes();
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
        let (wanted, borrowers, next_borrower, served_a_borrower_last) = Default::default();
        let seat = SeatState { target, notices, limits, wanted, borrowers, next_borrower, served_a_borrower_last };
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
        self.gate.stir(|state| state.change_wishes(self.number, |seat| seat.wanted += permits));
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        // The seat leaves the lock before it is dropped, as its channel may hold permits.
        let _seat = self.gate.stir(|state| {
            state.change_wishes(self.number, |seat| (seat.wanted, seat.borrowers) = Default::default());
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
        let ask = |seat: &mut SeatState| {
            seat.next_borrower += 1;
            seat.borrowers.insert(seat.next_borrower, sender);
            seat.next_borrower
        };
        Self { gate, seat, borrower: gate.stir(|state| state.change_wishes(seat, ask)), notices }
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
            self.gate.stir(|state| state.change_wishes(self.seat, |seat| seat.borrowers.remove(&borrower)));
        }
    }
}
