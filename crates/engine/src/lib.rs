//! Deletes a graph of resources in order, durably, on one machine or a fleet.
//!
//! Build a [`Plan`] with a [`PlanBuilder`], and hand it to an [`Engine`]. The engine knows only the
//! traits of `winddown-core`: no resource type, and no store's backend.

// The large futures here are boxed. An `async fn` is compiled again in every crate that awaits it,
// and is copied into the state of each caller.

mod ambient;
mod collect;
mod engine;
mod error;
mod follower;
mod id;
mod lane;
mod pinning;
mod plan;
mod progress;
mod shift;
#[cfg(test)]
mod simulation;
mod stored;
mod submit;
mod targets;
mod teardown;
mod telemetry;
mod worker;

pub use engine::{Engine, Options};
pub use error::Error;
pub use id::TeardownId;
pub use plan::{
    Kind, Limits, MAX_RESOURCES, NodeId, Plan, PlanBuilder, PlanError, PlannedNode, PlannedTarget, ResourceSpec,
    deletion_order,
};
pub use submit::{Start, Submission, Submit};
pub use teardown::{Blocker, Counts, Failure, Report, State, Summary, Teardown, Update};
