//! The rules that look at all clusters at once.

use super::{Candidate, Fingerprint, Scope};
use crate::clock::Millis;
use crate::layout::{self, NodeRole};
use crate::snapshot::{Cluster, Snapshot, Znode};
use crate::verdict::{Judgement, Verdict};

/// A file is written before the znode that points to it, and a job's files are not written at one
/// instant, so "older than all of a job's files" needs a margin.
const WRITING_MARGIN: Millis = 60_000;

/// Whether the root and the storage directory look like they belong together.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) enum Fit {
    /// A pointer leads into the storage directory.
    Proven,
    /// There are clusters, but no pointer to check.
    Plausible,
    /// The root is missing or empty, as it is after the last application has finished.
    Vacant,
    /// The root has children, and none is Flink's.
    ForeignRoot,
    /// No pointer leads into the storage directory. This is one of them.
    OtherStorage(String),
}

impl Fit {
    pub(crate) fn of(snapshot: &Snapshot) -> Self {
        let clusters = || snapshot.clusters.values();
        let nodes = || clusters().flat_map(|cluster| cluster.znodes.values());
        if nodes().next().is_none() {
            return Self::Vacant;
        }
        let is_leader = |(path, node): (&String, &Znode)| {
            node.is_ephemeral() && matches!(NodeRole::of(path), Some(NodeRole::Contender(_)))
        };
        let may_be_flinks = snapshot.context.root_is_flinks
            || nodes().any(|node| node.unreadable.is_some())
            || clusters().flat_map(|cluster| &cluster.znodes).any(is_leader);
        let mut pointers = clusters().flat_map(Cluster::pointers).peekable();
        match (&snapshot.context.storage, pointers.peek().copied()) {
            _ if !may_be_flinks => Self::ForeignRoot,
            (Some(storage), Some(_)) if pointers.any(|uri| storage.resolve(uri).is_some()) => Self::Proven,
            (Some(_), Some(first)) => Self::OtherStorage(first.to_owned()),
            _ => Self::Plausible,
        }
    }

    /// Whether one of the two is surely not the right one.
    pub(crate) fn is_mismatch(&self) -> bool {
        matches!(self, Self::ForeignRoot | Self::OtherStorage(_))
    }

    /// What to tell the operator, if anything.
    pub(crate) fn warning(&self, snapshot: &Snapshot, root: &str) -> Option<String> {
        match self {
            Self::Proven | Self::Plausible => None,
            Self::Vacant => Some(format!(
                "the root {root} {}: either no cluster has znodes now, or --root or the chroot is wrong",
                if snapshot.root_exists { "is empty" } else { "does not exist" }
            )),
            Self::ForeignRoot => Some(format!("the root {root} is not Flink's: no child of it looks like a cluster")),
            Self::OtherStorage(uri) => snapshot.context.storage.as_ref().map(|storage| {
                format!(
                    "the storage directory {storage} does not match the pointers, which lead outside it, as to {uri}"
                )
            }),
        }
    }
}

/// The files at the top of the storage directory that nothing points to and nobody could want.
///
/// Up to 1.9 all clusters write there, and a file's name does not say whose it is. So these stay
/// while any znode is unexplained or any such cluster runs, and unless they are older than all
/// that its recoverable jobs point to.
pub(crate) fn loose_files(snapshot: &Snapshot, judgements: &[Judgement]) -> Vec<Candidate> {
    let mut written_before = Millis::MAX;
    for (cluster, judgement) in snapshot.clusters.values().zip(judgements) {
        let mut own_files = cluster.entries.iter().filter(|(path, _)| layout::is_handle_file(path)).peekable();
        let may_write_there = cluster.znodes.contains_key("leaderlatch") || own_files.peek().is_some();
        match judgement.verdict {
            _ if judgement.objection().is_some() => return Vec::new(),
            Verdict::Live if may_write_there => return Vec::new(),
            Verdict::Recoverable if may_write_there => {
                let oldest = own_files.filter_map(|(_, entry)| entry.modified).min();
                written_before = written_before.min(oldest.map_or(Millis::MAX, |time| time - WRITING_MARGIN));
            }
            _ => {}
        }
    }
    let loose = snapshot.loose.iter().filter(|(path, entry)| {
        layout::is_handle_file(path) && entry.is_file() && entry.modified.is_some_and(|time| time < written_before)
    });
    loose
        .map(|(path, entry)| Candidate {
            scope: Scope::Loose,
            fingerprint: Fingerprint::of_entry(path, entry),
            groups: Vec::new(),
            entries: vec![path.clone()],
        })
        .collect()
}
