//! The small JSON records.

use serde::{Deserialize, Serialize};
use winddown_core::store::SessionId;

use crate::plan::graph::NodeIndex;
use crate::{Blocker, Kind, TeardownId};

/// Milliseconds since 1970, by the writer's clock. No safety rests on them.
pub(crate) type WallMillis = u64;

/// The teardowns of one stack that are open, oldest first, and its latest.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Stack {
    pub incarnation: String,
    pub queue: Vec<TeardownId>,
}

/// What a teardown is. Its existence seals the graph, and only its inbox ever changes.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Manifest {
    pub name: String,
    pub kind: Kind,
    pub digest: String,
    pub chunks: u32,
    pub began: WallMillis,
    pub detached: bool,
    pub traceparent: Option<String>,
    /// How many resources it deletes.
    pub doomed: u64,
    pub lanes: Vec<Needs>,
    pub inbox: Vec<Letter>,
}

impl Manifest {
    pub(crate) fn is_cancelled(&self) -> bool {
        let mut newest_first = self.inbox.iter().rev().map(|letter| &letter.command);
        newest_first.find(|command| !matches!(command, Command::Abandon(_))) == Some(&Command::Cancel)
    }
}

/// What a lane needs of a worker.
#[derive(Clone, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub(crate) struct Needs {
    pub host: Option<String>,
    pub types: Vec<String>,
}

/// An operator's command, with the token by which its sender recognises it after a lost reply.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Letter {
    pub token: String,
    pub command: Command,
}

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Command {
    Retry,
    Cancel,
    /// Every unfinished resource from the first of a pair to the second.
    Abandon(Vec<(NodeIndex, NodeIndex)>),
}

/// A lane's fence. Every commit of the lane is conditional on this key's version.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Head {
    pub epoch: u64,
    /// How many log entries there are.
    pub sequence: u64,
    pub token: String,
    pub owner: Option<SessionId>,
    pub ended: Option<WallMillis>,
    /// How many of the lane's resources are neither gone nor abandoned.
    pub remaining: u64,
    /// What the owner is waiting for, so that `explain` works from any machine.
    pub blockers: Vec<Blocker>,
}

/// Exists while a lane is open, so that workers find it without reading finished teardowns.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Work {
    pub needs: Needs,
    pub owner: Option<SessionId>,
    pub since: WallMillis,
}

/// What a worker may run. Writing it again wakes the worker.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Abilities {
    pub host: String,
    pub types: Vec<String>,
}

impl Abilities {
    pub(crate) fn meet(&self, needs: &Needs) -> bool {
        needs.host.as_ref().is_none_or(|host| *host == self.host)
            && needs.types.iter().all(|name| self.types.contains(name))
    }
}

/// Marks a data directory that has no manifest: an upload in progress, or else garbage.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Unsealed {
    pub uploader: Option<SessionId>,
}
