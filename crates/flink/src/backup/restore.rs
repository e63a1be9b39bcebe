//! Puts a backup back: files first, then the records that point to them, and nothing over anything.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use sha2::{Digest, Sha256};
use winddown_core::text::suggestion;

use super::failure;
use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::layout::FileRole;
use crate::manifest::{FILES, KUBERNETES_FORMAT, MANIFEST, Manifest, SavedCluster, SavedFile};
use crate::{Amount, Remark, Site, paths, record};

/// The coarsest clock of any storage: S3's.
const CLOCK_TICK: Duration = Duration::from_secs(1);

/// What one sweep removed.
pub struct Backup {
    folder: PathBuf,
    manifest: Manifest,
}

/// What a restore did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct RestoreReport {
    /// The records and files that were put back, by cluster. What was there already is not counted.
    pub restored: BTreeMap<String, Amount>,
    /// Clusters that were left as they are, or whose restore failed and can be run again.
    pub failed: Vec<Remark>,
    /// What may keep Flink from using what was restored.
    pub warnings: Vec<String>,
}

impl Backup {
    /// Reads a backup's folder, keeping only `cluster` if one is named.
    pub fn open(folder: &Path, cluster: Option<&str>) -> Result<Self> {
        let path = folder.join(MANIFEST);
        let refuse = |why: String| Error::Input(format!("{} {why}", path.display()));
        let bytes =
            std::fs::read(&path).map_err(|cause| refuse(format!("cannot be read, so this is no backup: {cause}")))?;
        let mut manifest: Manifest = record::parse_up_to(KUBERNETES_FORMAT, &bytes).map_err(refuse)?;
        if (manifest.format == KUBERNETES_FORMAT) != manifest.kubernetes.is_some() {
            return Err(refuse(format!(
                "is damaged: format version {KUBERNETES_FORMAT} is for ConfigMaps, and no other is"
            )));
        }
        if let Some(stray) = manifest.stray_path() {
            return Err(refuse(format!("is damaged: no sweep saves `{stray}`")));
        }
        if let Some(id) = cluster.map(paths::normalise) {
            let hint = suggestion(&id, manifest.clusters.iter().map(|saved| saved.id.as_str()));
            manifest.clusters.retain(|saved| paths::normalise(&saved.id) == id);
            if manifest.clusters.is_empty() {
                return Err(refuse(format!("has no cluster `{id}`{hint}")));
            }
        }
        Ok(Self { folder: folder.to_owned(), manifest })
    }

    /// The root that it was taken from.
    pub fn root(&self) -> &str {
        &self.manifest.root
    }

    /// The namespaces that it was taken from. A backup of znodes has none.
    pub fn namespaces(&self) -> &[String] {
        self.manifest.kubernetes.as_ref().map_or(&[][..], |source| source.namespaces.as_slice())
    }

    /// The storage directory that it was taken from, if it holds anything of it.
    pub fn storage(&self) -> Option<&str> {
        let holds_entries = |saved: &SavedCluster| !saved.files.is_empty() || !saved.directories.is_empty();
        self.manifest.storage.as_deref().filter(|_| self.manifest.clusters.iter().any(holds_entries))
    }

    /// What it holds of each cluster.
    pub fn contents(&self) -> impl Iterator<Item = (&str, Amount)> {
        self.manifest.clusters.iter().map(|saved| {
            let amount = amount(saved.znodes.len(), saved.files.iter());
            let config_maps = self.manifest.kubernetes.is_some().then_some(saved.config_maps.len());
            (saved.id.as_str(), Amount { config_maps, directories: saved.directories.len(), ..amount })
        })
    }

    /// How `site` differs from the one that it was taken from, where Flink would look.
    pub fn warnings(&self, site: &Site) -> Vec<String> {
        let (records, was) = match &self.manifest.kubernetes {
            Some(source) => ("ConfigMaps", &source.server),
            None => ("znodes", &self.manifest.zookeeper),
        };
        let is = site.server();
        let server = (*was != is).then(|| format!("the {records} go to {is}, but were taken from {was}"));
        let moved = self.storage().zip(site.files.location.as_ref()).filter(|(was, is)| *was != is.to_string());
        let files = moved.map(|(was, is)| format!("the files go to {is}, but the {records} still point into {was}"));
        server.into_iter().chain(files).collect()
    }

    /// Puts back what is missing. A cluster is left as it is if it is live, or if any of its records
    /// or files exists with other contents.
    pub async fn restore(&self, site: &Site) -> Result<RestoreReport> {
        if site.namespaces().is_empty() != self.namespaces().is_empty() {
            return Err(Error::Input(
                "znodes can go back only to ZooKeeper, and ConfigMaps only to Kubernetes".to_owned(),
            ));
        }
        let backend = site.connect().await?;
        let mut report = RestoreReport { warnings: self.warnings(site), ..RestoreReport::default() };
        for saved in &self.manifest.clusters {
            match self.restore_cluster(site, &*backend, saved).await {
                Ok(amount) => drop(report.restored.insert(saved.id.clone(), amount)),
                Err(error) if backend.is_closed() => return Err(error),
                Err(error) => report.failed.push(Remark::new(&saved.id, error)),
            }
        }
        Ok(report)
    }

    async fn restore_cluster(&self, site: &Site, backend: &dyn Backend, saved: &SavedCluster) -> Result<Amount> {
        let lacks_records = backend.count_missing(&self.manifest, saved).await? > 0;
        let files = self.missing_files(site, saved).await?;
        // An empty launch directory would come back as the newest, and displace the one that is.
        let is_empty_launch = |path: &str| {
            saved.role_of(path) == Some(FileRole::Launch)
                && saved.files.iter().all(|file| paths::parent(&file.path) != path)
        };
        let mut directories = 0;
        for directory in saved.directories.iter().filter(|directory| !is_empty_launch(&directory.path)) {
            directories += usize::from(
                site.files.storage()?.create_directory(&directory.path, directory.ownership.clone()).await?,
            );
        }
        // A result counts only if it is not older than its job's state. Both keep their meaning:
        // one that proved nothing stays older, and one that did is made newer.
        let is_stale =
            |file: &&SavedFile| !file.is_proof && matches!(saved.role_of(&file.path), Some(FileRole::Result { .. }));
        let (stale, others): (Vec<&SavedFile>, Vec<&SavedFile>) = files.iter().copied().partition(is_stale);
        self.create(site, &stale).await?;
        if !stale.is_empty() && saved.znodes.len() + saved.config_maps.len() > 0 {
            tokio::time::sleep(CLOCK_TICK).await;
        }
        self.create(site, &others).await?;
        // An interrupted sweep knows the files that it left by their times, and would still remove them.
        // So they get new times before any record points to them.
        if lacks_records {
            self.renew(site, saved, &files).await?;
        }
        let records = backend.restore(&self.manifest, saved).await?;
        // A sweep that is at work may have removed them since they were counted.
        if !lacks_records && !records.is_empty() {
            self.renew(site, saved, &files).await?;
        }
        if saved.files.iter().any(|file| file.is_proof) && !records.is_empty() {
            tokio::time::sleep(Duration::from_millis(20)).await;
            // Also those that an interrupted restore has already put back.
            for file in saved.files.iter().filter(|file| file.is_proof) {
                site.files.storage()?.touch(&file.path, self.read(file).await?).await?;
            }
        }
        Ok([records, Amount { directories, ..amount(0, files.into_iter()) }].into_iter().sum())
    }

    async fn create(&self, site: &Site, files: &[&SavedFile]) -> Result<()> {
        for file in files {
            site.files.storage()?.create(&file.path, self.read(file).await?, file.ownership.clone()).await?;
        }
        Ok(())
    }

    /// Gives a new time to the state that was not `created` just now.
    async fn renew(&self, site: &Site, saved: &SavedCluster, created: &[&SavedFile]) -> Result<()> {
        let created: BTreeSet<_> = created.iter().map(|file| &file.path).collect();
        for file in saved.files.iter().filter(|file| !created.contains(&file.path)) {
            if matches!(saved.role_of(&file.path), Some(FileRole::Handle | FileRole::Blob(_))) {
                site.files.storage()?.touch(&file.path, self.read(file).await?).await?;
            }
        }
        Ok(())
    }

    /// Checks every file on both sides, before anything is written.
    async fn missing_files<'a>(&self, site: &Site, saved: &'a SavedCluster) -> Result<Vec<&'a SavedFile>> {
        let mut missing = Vec::new();
        for file in &saved.files {
            let contents = self.read(file).await?;
            match site.files.storage()?.read(&file.path).await? {
                None => missing.push(file),
                Some(there) if there == contents => {}
                Some(_) => {
                    return Err(Error::Input(format!(
                        "{} exists with other contents; nothing is overwritten",
                        file.path
                    )));
                }
            }
        }
        Ok(missing)
    }

    async fn read(&self, file: &SavedFile) -> Result<Bytes> {
        let path = self.folder.join(FILES).join(&file.path);
        let contents = tokio::fs::read(&path).await.map_err(|cause| failure("read", &path, cause))?;
        if hex::encode(Sha256::digest(&contents)) != file.sha256 {
            return Err(failure("use", &path, "it does not match its checksum"));
        }
        Ok(contents.into())
    }
}

fn amount<'a>(znodes: usize, files: impl Iterator<Item = &'a SavedFile>) -> Amount {
    Amount { znodes, ..files.map(|file| Amount { files: 1, bytes: file.size, ..Amount::default() }).sum() }
}
