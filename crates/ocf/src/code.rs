//! The exit codes of the OCF resource agent API.

pub(crate) const SUCCESS: i32 = 0;
pub(crate) const FAILED: i32 = 1;
/// A setting is wrong on this host, so the cluster may try another.
pub(crate) const WRONG_HERE: i32 = 2;
pub(crate) const NOT_INSTALLED: i32 = 5;
/// The resource's own parameters are wrong, on any host.
pub(crate) const WRONG_EVERYWHERE: i32 = 6;
pub(crate) const NOT_RUNNING: i32 = 7;

/// Whether a monitor's code says "running": plainly, promoted, or either of them degraded.
pub(crate) fn is_running(code: i32) -> bool {
    matches!(code, SUCCESS | 8 | 190 | 191)
}

/// Whether a monitor's code says that the agent could not look at all.
pub(crate) fn is_blind(code: i32) -> bool {
    (WRONG_HERE..=WRONG_EVERYWHERE).contains(&code)
}
