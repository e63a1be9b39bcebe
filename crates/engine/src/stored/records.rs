//! The small JSON records.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use winddown_core::store::SessionId;

use super::notes::HeldBy;
use crate::id::TeardownId;
use crate::plan::{Kind, LeftOut, NodeIndex};
use crate::time::WallMillis;

/// The fields of a record that only a later release knows. They are written back as they were read.
pub(crate) type Unknown = BTreeMap<String, serde_json::Value>;

/// The teardowns of one stack that are open, oldest first, and its latest.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Stack {
    pub incarnation: String,
    pub queue: Vec<TeardownId>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// What a teardown is. Its existence seals the graph, and only its inbox changes, with the features that
/// this calls for.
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
    pub inbox: Inbox,
    /// The first of the things that its queries found and that its graph does not hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<LeftOut>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

impl Manifest {
    pub(crate) fn is_cancelled(&self) -> bool {
        self.inbox.is_cancelled
    }
}

/// What a lane needs of a worker.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Needs {
    pub host: Option<String>,
    /// Resource types, and features: names that begin with `+`, which no earlier release has.
    pub types: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub affinity: Option<Affinity>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// A hint that lanes with the same key do best on the same few workers.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Affinity {
    pub key: String,
    /// How many workers.
    pub width: u32,
}

/// What operators' commands have come to. It does not grow with retries, which a cron job may make for ever.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Inbox {
    pub retries: u32,
    pub is_cancelled: bool,
    /// Every unfinished resource from the first of a pair to the second. It is only ever added to.
    pub abandoned: Vec<(NodeIndex, NodeIndex)>,
    /// What was gone, and existed again when a `delete` last resumed the teardown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub made_again: Vec<NodeIndex>,
    /// Those of the latest commands, by which a sender recognises its own after a lost reply.
    pub tokens: Vec<String>,
    #[serde(flatten)]
    pub unknown: Unknown,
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
    pub blockers: Vec<Trouble>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// One thing that a lane is waiting for.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub(crate) struct Trouble {
    pub resource: Option<String>,
    /// It names the holders too, for releases that read nothing else.
    pub reason: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holders: Vec<HeldBy>,
    /// When the wait that the reason speaks of runs out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<WallMillis>,
}

/// Exists while a lane is open, so that workers find it without reading finished teardowns. It only
/// repeats what the manifest and the head say, and is made anew from those at each write.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Work {
    pub needs: Needs,
    pub owner: Option<SessionId>,
    pub since: WallMillis,
}

/// What a worker may run. Writing it again wakes the worker.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Abilities {
    pub host: String,
    pub types: Vec<String>,
    /// What this write and those just before it woke the worker for, the oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub summonses: Vec<Summons>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// One write of a worker's record, and the lanes that the worker is to take.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Summons {
    /// The version that the write was conditional on. A worker that last saw this one has missed no summons.
    pub follows: i64,
    /// By their names in the work directory.
    pub lanes: Vec<String>,
}

impl Abilities {
    pub(crate) fn meet(&self, needs: &Needs) -> bool {
        needs.host.as_ref().is_none_or(|host| *host == self.host)
            && needs.types.iter().all(|name| self.types.contains(name))
    }
}

/// Marks a data directory that has no manifest: an upload in progress, or else garbage.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Unsealed {
    pub uploader: Option<SessionId>,
    #[serde(flatten)]
    pub unknown: Unknown,
}
