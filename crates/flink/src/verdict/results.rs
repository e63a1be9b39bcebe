//! Result files: the proof that a job or an application has ended.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::clock::Millis;
use crate::layout::{FileRole, Owner};
use crate::paths;
use crate::snapshot::Cluster;

#[derive(Deserialize)]
struct ResultFile {
    result: Outcome,
    version: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Outcome {
    id: Option<String>,
    application_status: Option<String>,
    application_id: Option<String>,
    application_state: Option<String>,
}

/// Whether `text` is a well-formed result that says `owner` has ended for good.
pub(crate) fn states_an_end(text: &[u8], owner: Owner) -> bool {
    let Ok(ResultFile { result, version: 1 }) = serde_json::from_slice(text) else { return false };
    let (id, state) = match owner {
        Owner::Job(_) => (result.id, result.application_status),
        Owner::Application(_) => (result.application_id, result.application_state),
    };
    id == Some(owner.id()) && matches!(state.as_deref(), Some("SUCCEEDED" | "FINISHED" | "FAILED" | "CANCELED"))
}

/// A cluster's result directories. The Kubernetes operator makes a new one for each launch.
pub(crate) struct Launches<'a> {
    /// When each directory that can hold results was last written, where that is known.
    written: BTreeMap<&'a str, Option<Millis>>,
}

impl<'a> Launches<'a> {
    pub(crate) fn of(cluster: &'a Cluster) -> Self {
        let mut written = BTreeMap::new();
        for (path, entry, role) in cluster.known_entries() {
            let directory = match role {
                FileRole::Launch => path,
                FileRole::Result { .. } => paths::parent(path),
                _ => continue,
            };
            let newest: &mut Option<Millis> = written.entry(directory).or_default();
            *newest = entry.modified.max(*newest);
        }
        Self { written }
    }

    /// Whether `directory` is known to be newer than all others of its result store.
    pub(crate) fn is_current(&self, directory: &str) -> bool {
        self.rivals(directory).all(|rival| self.is_older(rival, directory))
    }

    /// Whether a later launch is known to have replaced `directory`.
    pub(crate) fn is_superseded(&self, directory: &str) -> bool {
        self.rivals(directory).any(|rival| self.is_older(directory, rival))
    }

    fn rivals(&self, directory: &str) -> impl Iterator<Item = &'a str> {
        let same_store = move |other: &&str| other.split('/').next() == directory.split('/').next();
        self.written.keys().copied().filter(same_store).filter(move |other| *other != directory)
    }

    fn is_older(&self, one: &str, other: &str) -> bool {
        let time = |directory| self.written.get(directory).copied().flatten();
        time(one).zip(time(other)).is_some_and(|(one, other)| one < other)
    }
}

/// Whether a file was written no earlier than a znode. S3 gives times in whole seconds.
pub(crate) fn is_not_older(file: Millis, znode: Millis) -> bool {
    let resolution = if file % 1000 == 0 { 1000 } else { 1 };
    file >= znode - znode.rem_euclid(resolution)
}
