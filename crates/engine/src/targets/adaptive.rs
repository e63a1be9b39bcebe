//! The concurrency that a target has shown it can take.

use serde::{Deserialize, Serialize};

/// Where an undeclared limit starts: enough to notice contention, too few to cause much.
const MODEST_START: u32 = 4;
/// Where it stops growing. An operator who wants more declares it.
const UNDECLARED_MOST: u32 = 64;
/// Up to here each success raises a new limit. Beyond, doubling it in every round would overshoot by many calls.
const DOUBLES_UP_TO: u32 = 16;
/// From there it grows by an eighth in each round, as a server that begins to refuse turns a whole round away.
const SUCCESSES_A_STEP: u32 = 8;
/// Each failed try at a higher limit doubles the wait for the next, this many times at most.
const MOST_DOUBLINGS: u32 = 5;
const FEWEST_CONFLICTS: u32 = 3;
/// How many times slower the limit grows at a target that has asked for one pause after another.
const RATIONED_GROWTH: u32 = 64;

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub(super) struct Adaptive {
    learned: Option<u32>,
    /// The limit at the last overload.
    ceiling: Option<u32>,
    overloads_in_a_row: u32,
    successes: u32,
    /// Counts halvings. Overloads of calls from before the last one are already accounted for.
    pub generation: u64,
    /// Resources' first conflicts, until a limit's worth of successes outweighs them.
    #[serde(default)]
    conflicts: u32,
    #[serde(default)]
    successes_since_conflicts: u32,
    #[serde(default)]
    is_ceiling_from_conflicts: bool,
    /// How many pauses have lately lowered the limit.
    #[serde(default)]
    pub rationings: u32,
}

impl Adaptive {
    pub(super) fn limit(&self, declared: Option<u32>) -> u32 {
        let most = declared.unwrap_or(UNDECLARED_MOST);
        let start = declared.unwrap_or(MODEST_START);
        // Only an overload may hold a target below what was declared for it.
        let learned = self.learned.filter(|_| declared.is_none() || self.ceiling.is_some());
        learned.unwrap_or(start).min(most).max(1)
    }

    /// How many more successes raise the limit, if it can rise.
    pub(super) fn successes_to_grow(&self, declared: Option<u32>) -> Option<u32> {
        let limit = self.limit(declared);
        let needed = match self.ceiling {
            _ if self.rationings > 1 => limit.max(4).saturating_mul(RATIONED_GROWTH),
            None if limit < DOUBLES_UP_TO => 1,
            None => SUCCESSES_A_STEP,
            Some(ceiling) if limit.saturating_add(1) == ceiling => {
                limit.max(8).saturating_mul(1 << self.overloads_in_a_row.min(MOST_DOUBLINGS))
            }
            Some(_) => limit.max(4),
        };
        (limit < declared.unwrap_or(UNDECLARED_MOST)).then(|| needed.saturating_sub(self.successes).max(1))
    }

    pub(super) fn succeeded(&mut self, mut successes: u32, declared: Option<u32>) {
        // One report at most doubles the limit, as its calls proved no more than the old one.
        let most = self.limit(declared).saturating_mul(2);
        while let Some(needed) = self.successes_to_grow(declared) {
            let limit = self.limit(declared);
            if successes < needed || limit == most {
                self.successes = self.successes.saturating_add(successes.min(needed - 1));
                return;
            }
            successes -= needed;
            self.successes = 0;
            self.learned = Some(limit + 1);
            if self.ceiling == Some(limit) {
                self.overloads_in_a_row = 0;
            }
            if self.ceiling == Some(limit + 1) {
                return;
            }
        }
    }

    /// Whether it is held below a limit that the target could not take.
    pub(super) fn is_held_down(&self, declared: Option<u32>) -> bool {
        self.ceiling.is_some_and(|ceiling| self.limit(declared) < ceiling.min(declared.unwrap_or(u32::MAX)))
    }

    /// Goes back to what was known before a spell that the load did not cause.
    pub(super) fn restore(&mut self, before: Self) {
        *self = Self { generation: self.generation.wrapping_add(1), ..before };
    }

    /// How many more first conflicts halve the limit. On a contended row all calls but one lose.
    pub(super) fn conflicts_to_halve(&self, declared: Option<u32>) -> u32 {
        let limit = self.limit(declared);
        // Half of a small limit is so few that a couple of stuck resources would reach it.
        limit.div_ceil(2).max(FEWEST_CONFLICTS.min(limit - 1)).saturating_sub(self.conflicts).max(1)
    }

    pub(super) fn outweigh_conflicts(&mut self, successes: u32, declared: Option<u32>) {
        self.successes_since_conflicts = self.successes_since_conflicts.saturating_add(successes);
        if self.conflicts == 0 || self.successes_since_conflicts >= self.limit(declared) {
            (self.conflicts, self.successes_since_conflicts) = (0, 0);
        }
    }

    /// `first` counts the resources that met their first conflict; it is 0 if all had met one before.
    pub(super) fn conflicted(&mut self, generation: u64, first: u32, declared: Option<u32>) {
        if generation != self.generation {
            return;
        }
        let others_succeed = first == 0 && self.conflicts == 0 && self.successes > 0;
        if self.limit(declared) == 1 || others_succeed {
            // It is not our doing, and then neither were the conflicts that lowered the limit.
            self.ceiling = self.ceiling.filter(|_| !self.is_ceiling_from_conflicts);
        } else if first >= self.conflicts_to_halve(declared) {
            self.overloaded(generation, declared);
            self.is_ceiling_from_conflicts = true;
        } else {
            self.conflicts += first;
        }
    }

    /// An overload with a pause. The target could be used for `share` of the time, so that share of the
    /// limit would have done the same work with no refusal.
    pub(super) fn rationed(&mut self, generation: u64, share: f64, declared: Option<u32>) {
        let (limit, rationings) = (self.limit(declared), self.rationings.saturating_add(1));
        if generation == self.generation && limit > 1 {
            self.overloaded(generation, declared);
            (self.learned, self.rationings) = (Some((f64::from(limit) * share).ceil() as u32), rationings);
        }
    }

    pub(super) fn overloaded(&mut self, generation: u64, declared: Option<u32>) {
        let limit = self.limit(declared);
        if generation == self.generation && limit > 1 {
            *self = Self {
                learned: Some(limit / 2),
                ceiling: Some(limit),
                overloads_in_a_row: self.overloads_in_a_row.saturating_add(1),
                successes: 0,
                generation: generation.wrapping_add(1),
                ..Self::default()
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_starts_modestly_and_grows_while_it_succeeds() {
        let mut adaptive = Adaptive::default();
        assert_eq!(adaptive.limit(None), 4);
        adaptive.succeeded(100, None);
        assert_eq!(adaptive.limit(None), 8);
        (0..10).for_each(|_| adaptive.succeeded(100, None));
        assert_eq!(adaptive.limit(None), 64);
    }

    #[test]
    fn the_overloads_of_one_burst_halve_it_once() {
        let mut adaptive = Adaptive::default();
        (0..5).for_each(|_| adaptive.overloaded(0, Some(16)));
        assert_eq!(adaptive.limit(Some(16)), 8);
    }

    #[test]
    fn a_limit_that_keeps_failing_is_tried_ever_more_rarely() {
        let mut adaptive = Adaptive::default();
        let mut overloads = 0;
        for _ in 0..300 {
            while adaptive.limit(None) > 1 {
                adaptive.overloaded(adaptive.generation, None);
                overloads += 1;
            }
            adaptive.succeeded(1, None);
        }
        assert_eq!(overloads, 5);
    }
}
