//! What one lane wants of a target, and whose wish is served next.

use std::collections::BTreeMap;

/// A `Borrower` is an attempt that has set its permit aside and needs one for a probe. Borrowers share their lane's
/// turns, so that no number of them crowds out another lane.
pub(super) struct Wishes<Borrower> {
    /// How many permits the lane wants for new attempts.
    pub attempts: u64,
    /// In the order in which they asked.
    borrowers: BTreeMap<u64, Borrower>,
    next_borrower: u64,
    served_a_borrower_last: bool,
}

impl<Borrower> Wishes<Borrower> {
    pub(super) fn none() -> Self {
        Self { attempts: 0, borrowers: BTreeMap::new(), next_borrower: 0, served_a_borrower_last: false }
    }

    pub(super) fn count(&self) -> u64 {
        self.attempts + self.borrowers.len() as u64
    }

    /// Gives the number by which it can be withdrawn.
    pub(super) fn add_borrower(&mut self, borrower: Borrower) -> u64 {
        self.next_borrower += 1;
        self.borrowers.insert(self.next_borrower, borrower);
        self.next_borrower
    }

    pub(super) fn withdraw_borrower(&mut self, number: u64) {
        self.borrowers.remove(&number);
    }

    /// Strikes off one wish, of new attempts and borrowers in turn. Gives the borrower, if it was one's.
    pub(super) fn take(&mut self) -> Option<Borrower> {
        let is_borrowers_turn = self.attempts == 0 || !self.served_a_borrower_last;
        let borrower = if is_borrowers_turn { self.borrowers.pop_first() } else { None };
        self.served_a_borrower_last = borrower.is_some();
        self.attempts -= u64::from(borrower.is_none());
        borrower.map(|(_, borrower)| borrower)
    }
}
