//! Clusters whose records are znodes.

mod acls;
mod remove;
mod restore;
mod save;

use winddown_core::async_trait;

use super::Backend;
use crate::error::{Error, Result};
use crate::files::Files;
use crate::manifest::{Manifest, SavedCluster};
use crate::removal::{Removal, Step};
use crate::report::Amount;
use crate::snapshot::{Context, Snapshot};
use crate::zookeeper::{Tree, Written};

pub(crate) struct ZooKeeper {
    pub(crate) tree: Tree,
    /// An id with slashes, which Flink's configuration gave.
    pub(crate) nested_id: Option<String>,
}

#[async_trait]
impl Backend for ZooKeeper {
    async fn look(&self, files: &Files) -> Result<Snapshot> {
        let entries = files.list_all().await?;
        let znodes = self.tree.read("", Vec::new()).await?;
        let mut snapshot = Snapshot::assemble(znodes, entries, files.location.clone(), self.nested_id.as_deref());
        files.read_all_results(&mut snapshot).await?;
        Ok(snapshot)
    }

    async fn save(&self, removals: &[Removal], manifest: &mut Manifest) -> Result<Vec<Result<SavedCluster>>> {
        save::znodes(&self.tree, removals, manifest).await
    }

    async fn remove(&self, removal: &Removal, files: &Files, context: &Context) -> Result<Step> {
        remove::znodes(&self.tree, removal, files, context).await
    }

    async fn are_gone(&self, removal: &Removal, removed: &[String]) -> Result<bool> {
        remove::are_gone(&self.tree, removal, removed).await
    }

    async fn files_that_can_go(&self, removal: &Removal, files: &Files, context: &Context) -> Result<Step> {
        remove::files_that_can_go(&self.tree, removal, files, context).await
    }

    async fn count_missing(&self, manifest: &Manifest, saved: &SavedCluster) -> Result<usize> {
        Ok(restore::missing_nodes(&self.tree, manifest, saved).await?.len())
    }

    async fn restore(&self, manifest: &Manifest, saved: &SavedCluster) -> Result<Amount> {
        let nodes = restore::missing_nodes(&self.tree, manifest, saved).await?;
        if !nodes.is_empty() {
            self.tree.create_root(&manifest.root_acl).await?;
        }
        for nodes in restore::in_stages(&self.tree, &saved.id, &nodes) {
            if self.tree.create(&nodes).await? == Written::Interrupted {
                return Err(Error::ZooKeeper("the cluster changed during the restore; run it again".to_owned()));
            }
        }
        Ok(Amount { znodes: nodes.len(), ..Amount::default() })
    }

    fn is_closed(&self) -> bool {
        self.tree.is_closed()
    }
}
