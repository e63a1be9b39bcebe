//! Clusters whose records are ConfigMaps.

mod assemble;
mod fence;
mod namespaces;
mod restore;

use std::collections::{BTreeMap, BTreeSet};

use fence::Attempt;
pub(crate) use namespaces::Namespaces;
use namespaces::{Api, failure};
use winddown_core::async_trait;

use super::Backend;
use crate::error::{Error, Result};
use crate::files::Files;
use crate::layout::{self, MapRole};
use crate::manifest::{Manifest, SavedCluster};
use crate::removal::{Removal, Step};
use crate::report::Amount;
use crate::snapshot::{Cluster, Context, Maps, Snapshot};

pub(crate) struct Kubernetes {
    api: Api,
    namespaces: Namespaces,
    /// A directory's name with slashes, which Flink's configuration gave.
    nested_id: Option<String>,
}

impl Kubernetes {
    pub(crate) async fn connect(namespaces: &Namespaces, nested_id: Option<String>) -> Result<Self> {
        Ok(Self { api: namespaces.connect().await?, namespaces: namespaces.clone(), nested_id })
    }

    /// A ConfigMap that shows that the cluster has started again, or that one has begun to use its directory.
    async fn sign_of_life(&self, cluster: &Cluster) -> Result<Option<String>> {
        let mut names = BTreeSet::new();
        match cluster.maps.as_ref().filter(|maps| !maps.by_name.is_empty()) {
            Some(maps) => {
                let own = maps.by_name.keys().cloned().chain(layout::leader_maps(&maps.app));
                names.extend(own.map(|name| (&maps.namespace, name)));
            }
            None => {
                let apps = [&cluster.id, &cluster.directory].map(|name| name.rsplit('/').next().unwrap_or(name));
                for name in apps.into_iter().filter(|app| !app.contains('%')).flat_map(layout::leader_maps) {
                    names.extend(self.namespaces.names.iter().map(|namespace| (namespace, name.clone())));
                }
            }
        }
        for (namespace, name) in names {
            if self.api.get(namespace, &name).await.map_err(failure)?.is_some() {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// A role or an admission policy can allow a delete and refuse the create that would undo it.
    /// One skeleton stands for all of its namespace.
    async fn check_restorable<'a>(&self, maps: &'a Maps, known: &mut BTreeMap<&'a str, Result<()>>) -> Result<()> {
        let has_job = |name: &String| MapRole::of(name, &maps.app).and_then(MapRole::job).is_some();
        let has_state = maps.by_name.iter().any(|(name, map)| has_job(name) || !map.pointers.is_empty());
        if let Some(outcome) = known.get(maps.namespace.as_str()).filter(|_| !has_state) {
            return outcome.clone();
        }
        let mut outcome = Ok(());
        for map in maps.by_name.values() {
            if let Err(cause) = self.api.check_create(&maps.namespace, &map.contents).await {
                outcome = Err(Error::Kubernetes(format!("it could not be restored, so nothing of it goes: {cause}")));
                break;
            }
        }
        if !has_state && !maps.by_name.is_empty() {
            known.insert(&maps.namespace, outcome.clone());
        }
        outcome
    }
}

#[async_trait]
impl Backend for Kubernetes {
    async fn look(&self, files: &Files) -> Result<Snapshot> {
        let entries = files.list_all().await?;
        let mut listed = Vec::new();
        for namespace in &self.namespaces.names {
            listed.push((namespace.as_str(), self.api.list(namespace).await?));
        }
        let mut snapshot = assemble::snapshot(listed, entries, files.location.clone(), self.nested_id.as_deref());
        files.read_all_results(&mut snapshot).await?;
        Ok(snapshot)
    }

    async fn save(&self, removals: &[Removal], _manifest: &mut Manifest) -> Result<Vec<Result<SavedCluster>>> {
        let (mut saved, mut known) = (Vec::new(), BTreeMap::new());
        for Removal { cluster, .. } in removals {
            let maps = maps_of(cluster)?;
            saved.push(self.check_restorable(maps, &mut known).await.map(|()| SavedCluster {
                id: cluster.id.clone(),
                directory: Some(cluster.directory.clone()),
                namespace: Some(maps.namespace.clone()).filter(|_| cluster.has_records()),
                config_maps: maps.by_name.values().map(|map| map.contents.released()).collect(),
                ..SavedCluster::default()
            }));
        }
        Ok(saved)
    }

    /// Each write is conditional on what the verdict saw, so only the results need another look.
    async fn remove(&self, removal: &Removal, files: &Files, _context: &Context) -> Result<Step> {
        let proofs = files.stat_again(&removal.cluster, &removal.proofs).await?;
        let changed = proofs.iter().find(|(_, before, now)| !now.as_ref().is_some_and(|now| now.is_same_file(before)));
        let attempt = Attempt::new(&self.api, maps_of(&removal.cluster)?);
        attempt.run(&removal.effect, changed.map(|(path, ..)| path.as_str())).await
    }

    async fn are_gone(&self, removal: &Removal, _removed: &[String]) -> Result<bool> {
        let maps = maps_of(&removal.cluster)?;
        for (name, before) in &maps.by_name {
            let now = self.api.get(&maps.namespace, name).await.map_err(failure)?;
            if now.is_some_and(|now| now.revision.uid == before.revision.uid) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A listing would cost the server as much for each cluster as for all of them, so this asks by name.
    async fn files_that_can_go(&self, removal: &Removal, files: &Files, _context: &Context) -> Result<Step> {
        for (path, before, now) in files.stat_again(&removal.cluster, removal.entries()).await? {
            if now.is_some_and(|now| !now.is_same_file(before)) {
                return Ok(Step::Spared(format!("{path} has changed since the sweep looked")));
            }
        }
        Ok(match self.sign_of_life(&removal.cluster).await? {
            Some(name) => Step::Spared(format!("the ConfigMap {name} has been made since the sweep looked")),
            None => Step::Removed(removal.entries().into_iter().cloned().collect()),
        })
    }

    async fn count_missing(&self, manifest: &Manifest, saved: &SavedCluster) -> Result<usize> {
        Ok(restore::missing_maps(&self.api, self.namespaces.for_restore(manifest, saved)?, saved).await?.len())
    }

    async fn restore(&self, manifest: &Manifest, saved: &SavedCluster) -> Result<Amount> {
        let made = restore::maps(&self.api, self.namespaces.for_restore(manifest, saved)?, saved).await?;
        Ok(Amount { config_maps: Some(made), ..Amount::default() })
    }

    fn is_closed(&self) -> bool {
        false
    }
}

fn maps_of(cluster: &Cluster) -> Result<&Maps> {
    cluster.maps.as_ref().ok_or_else(|| Error::Input(format!("`{}` is not a cluster on Kubernetes", cluster.id)))
}
