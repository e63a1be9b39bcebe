//! A target's rate, as start times that workers reserve in its ledger.

use std::time::Duration;

use tokio::time::Instant;

use super::gate::GateState;
use super::ledger::Ledger;
use crate::plan::Limits;
use crate::stored::Environment;

/// How far ahead start times are reserved: one commit then serves many attempts at a high rate.
const RATE_WINDOW: Duration = Duration::from_millis(100);

pub(super) fn reserve_starts(
    environment: &Environment,
    state: &GateState,
    ledger: &mut Ledger,
    limits: Limits,
) -> Vec<Instant> {
    let (count, Some(interval)) = (starts_to_reserve(state, limits), limits.start_interval()) else {
        return Vec::new();
    };
    if count == 0 {
        return Vec::new();
    }
    let (now, wall) = (Instant::now(), environment.wall());
    let latest = state.starts.as_ref().and_then(|starts| starts.back().copied()).or(state.last_start);
    let after_own = latest.map_or(Duration::ZERO, |latest| (latest + interval).saturating_duration_since(now));
    // The time that a missed start took up is free again, unless somebody has reserved after it.
    let is_free = state.has_missed_start && ledger.next_start == state.reserved_until;
    let after_others = if is_free { Duration::ZERO } else { ledger.next_start.saturating_sub(wall) };
    let wait = after_others.min(winddown_core::Call::MAX_TIME).max(after_own);
    ledger.next_start = wall + wait + interval * count;
    (0..count).map(|number| now + wait + interval * number).collect()
}

/// How many start times to reserve now. A fast rate reserves the next window before this one ends.
pub(super) fn starts_to_reserve(state: &GateState, limits: Limits) -> u32 {
    let Some(interval) = limits.start_interval() else { return 0 };
    let window = (RATE_WINDOW.as_nanos() / interval.as_nanos()).clamp(1, 10_000) as u64;
    let reserved = state.starts.as_ref().map_or(0, |starts| starts.len() as u64);
    if reserved > window / 2 { 0 } else { state.wanted.saturating_sub(reserved).min(window) as u32 }
}
