//! What each znode under a cluster's node is for.

use super::{Owner, parse_id};
use crate::paths;

/// The latches that a starting JobManager queues in, across all versions.
pub(crate) const CLUSTER_LATCHES: [&str; 7] = [
    "leader/latch",
    "leader/dispatcher/latch",
    "leader/resource_manager/latch",
    "leader/rest_server/latch",
    "leaderlatch/dispatcher_lock",
    "leaderlatch/resource_manager_lock",
    "leaderlatch/rest_server_lock",
];

/// Children of a cluster's node that no other program is likely to make.
const DISTINCTIVE: [&str; 5] =
    ["checkpoint-counter", "execution-plans", "jobgraphs", "leaderlatch", "running_job_registry"];
const COMMONPLACE: [&str; 4] = ["applications", "checkpoints", "jobs", "leader"];

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum HandleKind {
    /// A job graph, an execution plan or an application.
    Graph,
    Checkpoint(u64),
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum NodeRole {
    /// The cluster's own structure.
    Skeleton,
    /// A place in the queue for leadership of the cluster or of a job. Always ephemeral.
    Contender(Option<Owner>),
    /// A job's leader and latch nodes.
    Election(Owner),
    /// `jobs/J`, which the Kubernetes operator takes as a sign of state.
    JobRoot(Owner),
    /// The parent of a job's checkpoints.
    Checkpoints(Owner),
    Handle(Owner, HandleKind),
    /// The parent of a handle's locks. Without it Flink 1.15 and later ignore the handle.
    Locks(Owner),
    /// A JobManager's lock on a handle. Always ephemeral.
    Lock(Owner),
    Counter(Owner),
    Registry(Owner),
}

impl NodeRole {
    /// The role of a path below the cluster's node, or `None` if Flink has no such node.
    pub(crate) fn of(path: &str) -> Option<Self> {
        let job = |id: &str| parse_id(id).map(Owner::Job);
        match paths::segments(path).as_slice() {
            [] => Some(Self::Skeleton),
            [name] if DISTINCTIVE.contains(name) || COMMONPLACE.contains(name) => Some(Self::Skeleton),
            _ if CLUSTER_LATCHES.contains(&path) => Some(Self::Skeleton),
            [.., name] if is_contender(name) && CLUSTER_LATCHES.contains(&paths::parent(path)) => {
                Some(Self::Contender(None))
            }
            ["leader", name] if is_component(name.strip_suffix("_lock").unwrap_or(name)) => Some(Self::Skeleton),
            ["leader", name, "connection_info"] if is_component(name) => Some(Self::Skeleton),
            ["leader" | "leaderlatch", id, rest @ ..] => election(job(id.strip_prefix("job-").unwrap_or(id))?, rest),
            ["jobs", id] => job(id).map(Self::JobRoot),
            ["jobs", id, "leader", rest @ ..] => election(job(id)?, rest),
            ["jobs", id, "checkpoint_id_counter"] | ["checkpoint-counter", id] => job(id).map(Self::Counter),
            ["jobs", id, "checkpoints"] | ["checkpoints", id] => job(id).map(Self::Checkpoints),
            ["jobs", id, "checkpoints", number, rest @ ..] | ["checkpoints", id, number, rest @ ..] => {
                handle(job(id)?, HandleKind::Checkpoint(number.parse().ok()?), rest)
            }
            ["jobgraphs" | "execution-plans", id, rest @ ..] => handle(job(id)?, HandleKind::Graph, rest),
            ["applications", id, rest @ ..] => handle(Owner::Application(parse_id(id)?), HandleKind::Graph, rest),
            ["running_job_registry", id] => job(id).map(Self::Registry),
            _ => None,
        }
    }

    pub(crate) fn owner(self) -> Option<Owner> {
        match self {
            Self::Skeleton => None,
            Self::Contender(owner) => owner,
            Self::Election(owner)
            | Self::JobRoot(owner)
            | Self::Checkpoints(owner)
            | Self::Handle(owner, _)
            | Self::Locks(owner)
            | Self::Lock(owner)
            | Self::Counter(owner)
            | Self::Registry(owner) => Some(owner),
        }
    }
}

/// Whether a path below a cluster's node shows that the cluster is Flink's.
pub(crate) fn is_distinctive(path: &str) -> bool {
    DISTINCTIVE.contains(&path)
        || path.strip_prefix("leader/").is_some_and(is_component)
        || matches!(NodeRole::of(path), Some(NodeRole::Handle(_, HandleKind::Checkpoint(_)) | NodeRole::Counter(_)))
}

fn is_component(name: &str) -> bool {
    matches!(name, "dispatcher" | "resource_manager" | "rest_server")
}

fn is_contender(name: &str) -> bool {
    name.contains("latch-")
}

fn election(job: Owner, rest: &[&str]) -> Option<NodeRole> {
    match rest {
        [] | ["job_manager_lock" | "connection_info" | "latch"] => Some(NodeRole::Election(job)),
        ["job_manager_lock" | "latch", name] if is_contender(name) => Some(NodeRole::Contender(Some(job))),
        _ => None,
    }
}

fn handle(owner: Owner, kind: HandleKind, rest: &[&str]) -> Option<NodeRole> {
    match rest {
        [] => Some(NodeRole::Handle(owner, kind)),
        ["locks"] => Some(NodeRole::Locks(owner)),
        [_] | ["locks", _] => Some(NodeRole::Lock(owner)),
        _ => None,
    }
}
