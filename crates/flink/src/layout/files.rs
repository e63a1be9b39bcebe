//! What each file and directory in Flink's storage directory is for.

use super::{Owner, is_hex, is_uuid, parse_id};
use crate::paths;

/// Siblings of the clusters' directories, each with a directory for every cluster.
pub(crate) const RESULT_STORES: [&str; 2] = ["job-result-store", "application-result-store"];

const HANDLE_PREFIXES: [&str; 4] =
    ["completedCheckpoint", "submittedApplication", "submittedExecutionPlan", "submittedJobGraph"];

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum FileRole {
    /// The cluster's directory, its `blob`, or its directory in a result store.
    Directory,
    BlobDirectory(Owner),
    /// The results of one launch by the Kubernetes operator.
    Launch,
    /// The file that a handle points to. Its name does not say whose it is.
    Handle,
    Blob(Owner),
    Result {
        owner: Owner,
        dirty: bool,
    },
}

impl FileRole {
    /// The role that a path below the storage directory has for a cluster.
    pub(crate) fn of(path: &str, cluster: &str) -> Option<Self> {
        // Up to 1.9, all clusters write these straight into the storage directory.
        if is_handle_file(path) {
            return Some(Self::Handle);
        }
        let owners = [Owner::Job, Owner::Application];
        for (store, owner) in RESULT_STORES.into_iter().zip(owners) {
            if let Some(rest) = paths::below(store, path) {
                return in_result_store(&paths::segments(paths::below(cluster, rest)?), owner);
            }
        }
        match paths::segments(paths::below(cluster, path)?).as_slice() {
            [] | ["blob"] => Some(Self::Directory),
            [name] if is_handle_file(name) => Some(Self::Handle),
            ["blob", owner] => blob_owner(owner).map(Self::BlobDirectory),
            ["blob", owner, name] if is_blob(name) => blob_owner(owner).map(Self::Blob),
            _ => None,
        }
    }

    pub(crate) fn is_directory(self) -> bool {
        matches!(self, Self::Directory | Self::BlobDirectory(_) | Self::Launch)
    }

    pub(crate) fn owner(self) -> Option<Owner> {
        match self {
            Self::BlobDirectory(owner) | Self::Blob(owner) | Self::Result { owner, .. } => Some(owner),
            Self::Directory | Self::Launch | Self::Handle => None,
        }
    }
}

pub(crate) fn is_handle_file(name: &str) -> bool {
    HANDLE_PREFIXES.iter().any(|prefix| name.strip_prefix(prefix).is_some_and(|suffix| is_hex(suffix, 12)))
}

/// Whether a directory holds a job's checkpoints, which can be millions of files. Listings stop here.
pub(crate) fn is_checkpoint_data(path: &str) -> bool {
    let mut names = path.rsplit('/');
    names.next().is_some_and(|name| matches!(name, "shared" | "taskowned") || name.starts_with("chk-"))
        && names.next().and_then(parse_id).is_some()
}

/// Whether a directory with no znodes may be waiting for checkpoints, by its name. Old versions
/// make one with a UUID for its name.
pub(crate) fn may_be_for_checkpoints(name: &str) -> bool {
    is_uuid(name) || name.ends_with("checkpoints") || name.ends_with("savepoints")
}

fn in_result_store(segments: &[&str], owner: fn(u128) -> Owner) -> Option<FileRole> {
    let name = match segments {
        [] => return Some(FileRole::Directory),
        [launch] if is_uuid(launch) => return Some(FileRole::Launch),
        [launch, name] if is_uuid(launch) => name,
        [name] => name,
        _ => return None,
    };
    let stem = name.strip_suffix(".json")?;
    let id = stem.strip_suffix("_DIRTY").unwrap_or(stem);
    Some(FileRole::Result { owner: owner(parse_id(id)?), dirty: id != stem })
}

fn blob_owner(name: &str) -> Option<Owner> {
    match name.split_once('_')? {
        ("job", id) => parse_id(id).map(Owner::Job),
        ("application", id) => parse_id(id).map(Owner::Application),
        _ => None,
    }
}

fn is_blob(name: &str) -> bool {
    let key = name.strip_prefix("blob_p-").and_then(|key| key.split_once('-'));
    key.is_some_and(|(digest, random)| is_hex(digest, 40) && is_hex(random, 32))
}
