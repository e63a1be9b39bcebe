//! This engine as a member of a fleet: its session, and the workers that it knows.

mod affinity;
mod context;
mod options;
mod placement;
mod roster;
mod session;
mod summons;
mod waker;

pub(crate) use context::Context;
pub use options::Options;
pub(crate) use roster::{Workers, candidates, evict_if_dead};
pub(crate) use session::SessionState;
