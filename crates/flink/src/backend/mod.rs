//! The service in which Flink keeps its leaders and its pointers to files. What it holds of a
//! cluster are that cluster's records.
//!
//! Verdicts, marks, the grace period and the storage directory are the same for every backend.

mod kubernetes;
mod zookeeper;

pub(crate) use kubernetes::{Kubernetes, Namespaces};
use winddown_core::async_trait;
pub(crate) use zookeeper::ZooKeeper;

use crate::error::Result;
use crate::files::Files;
use crate::manifest::{Manifest, SavedCluster};
use crate::removal::{Removal, Step};
use crate::report::Amount;
use crate::snapshot::{Context, Snapshot};

#[async_trait]
pub(crate) trait Backend: Send + Sync {
    /// Looks at everything. Flink writes a file before the pointer to it, so the files are listed first.
    async fn look(&self, files: &Files) -> Result<Snapshot>;

    /// The records of each removal, as a backup keeps them, or why they could not be put back.
    /// What the removals share goes into `manifest`.
    async fn save(&self, removals: &[Removal], manifest: &mut Manifest) -> Result<Vec<Result<SavedCluster>>>;

    /// Removes the records, on condition that their verdict still holds.
    async fn remove(&self, removal: &Removal, files: &Files, context: &Context) -> Result<Step>;

    /// Whether none of the records that [`remove`](Self::remove) named exists any more, but for a
    /// successor of the same name.
    async fn are_gone(&self, removal: &Removal, removed: &[String]) -> Result<bool>;

    /// Those of a removal's entries that are gone or as they were, and that nothing needs now.
    async fn files_that_can_go(&self, removal: &Removal, files: &Files, context: &Context) -> Result<Step>;

    /// How many records a restore would put back. Fails if the cluster is live, or has records that differ from
    /// the saved ones.
    async fn count_missing(&self, manifest: &Manifest, saved: &SavedCluster) -> Result<usize>;

    /// Puts back the records that are missing.
    async fn restore(&self, manifest: &Manifest, saved: &SavedCluster) -> Result<Amount>;

    /// Whether the connection has ended for good, so that no retry can succeed.
    fn is_closed(&self) -> bool;
}
