//! What stops a gate at once, before the fleet has heard why: overload, a pause, or an outage.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::feedback::Feedback;
use super::health::DOWN_AFTER;

/// Who makes a trial. They take turns, as any of them may be broken itself while the target is not.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Trial {
    /// The first in its lane's queue, which has most likely just been turned away.
    Retry,
    /// An attempt that the outage has held back between two calls. If there is none, it is as `Another`.
    UnderWay,
    /// Any resource in the queue.
    Another,
}

impl Trial {
    /// Half are retries. Workers, lanes and probes take turns too, so with a fixed period one of them could get the
    /// same kind for ever. Steps of the golden ratio have no period, and make no long runs.
    pub(super) fn of(number: u32) -> Self {
        match number.wrapping_mul(0x9e37_79b9) >> 30 {
            0 => Self::UnderWay,
            1 => Self::Another,
            _ => Self::Retry,
        }
    }
}

#[derive(Default)]
pub(super) struct Brake {
    /// What has happened since the last sync began.
    pub fresh: Feedback,
    /// What the sync that is under way is telling the ledger.
    pub reported: Feedback,
    /// The generation of the limit, and how many first conflicts would halve it, as the ledger last said.
    pub generation: u64,
    pub conflicts_to_halve: u32,
    pub paused_until: Option<Instant>,
    /// The resources that the target has turned away, here or elsewhere, since it last answered.
    pub turned_away: BTreeSet<u32>,
    /// When this worker learned of the first of them.
    pub silent_since: Option<Instant>,
    pub cause: String,
    /// The trial that this worker has reserved and not yet made.
    pub trial: Option<u32>,
    /// How many attempts have their permit, and wait to make a call.
    pub held_back: u32,
    /// How many proper answers this worker has had.
    pub answers: u64,
}

impl Brake {
    pub(super) fn is_down(&self) -> bool {
        self.turned_away.len() >= DOWN_AFTER
    }

    pub(super) fn pause_end(&self) -> Option<Instant> {
        self.paused_until.filter(|until| Instant::now() < *until)
    }

    /// Whether the limit is about to fall. Nothing starts until the ledger has said how far.
    fn is_limit_in_doubt(&self) -> bool {
        let conflicts = self.fresh.first_conflicts(self.generation) + self.reported.first_conflicts(self.generation);
        self.fresh.overload.or(self.reported.overload).is_some() || conflicts >= self.conflicts_to_halve.max(1)
    }

    pub(super) fn allows_start(&self) -> bool {
        let is_for_a_start = |number| Trial::of(number) != Trial::UnderWay || self.held_back == 0;
        let may_call = !self.is_down() || self.trial.is_some_and(is_for_a_start);
        !self.is_limit_in_doubt() && self.pause_end().is_none() && may_call
    }

    /// Whether there is something that cannot wait for the next poll. `was_down` is by the ledger.
    pub(super) fn has_news(&self, was_down: bool) -> bool {
        let Feedback { overload, conflicts, paused_until, .. } = &self.fresh;
        overload.is_some() || conflicts.is_some() || paused_until.is_some() || self.is_down() != was_down
    }

    /// Gives all that the ledger has yet to hear.
    pub(super) fn report(&mut self) -> Feedback {
        self.reported.add(std::mem::take(&mut self.fresh));
        self.reported.clone()
    }

    /// A call that was let in before the refusals began says nothing about the target since.
    pub(super) fn answered(&mut self, call_began: Instant) {
        if self.silent_since.is_some_and(|since| call_began < since) {
            return;
        }
        self.silent_since = None;
        self.answers += 1;
        self.fresh.answered();
        self.turned_away.clear();
        self.trial = None;
    }

    pub(super) fn turned_away(&mut self, resource: u32, cause: String) {
        for resources in [&mut self.turned_away, &mut self.fresh.turned_away] {
            if resources.len() < DOWN_AFTER {
                resources.insert(resource);
            }
        }
        self.silent_since.get_or_insert_with(Instant::now);
        self.cause.clone_from(&cause);
        self.fresh.cause = cause;
    }
}
