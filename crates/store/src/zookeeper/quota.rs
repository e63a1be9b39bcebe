//! Refuses a graph before it hurts the ensemble, which keeps every byte in each server's memory.
//!
//! Only uploads are refused. A teardown that was accepted must be able to record its progress and
//! be collected, or a full store could never drain.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures::future::try_join_all;
use tokio::sync::Mutex;
use tokio::time::Instant;
use winddown_core::store::{Expect, Operation, StoreError, StoreErrorKind, Transaction};
use zookeeper_client::{Client, Error, MultiReadResult};

use super::Ensemble;
use super::layout::{KEYS, directory_path};
use crate::support::invalid;

pub(super) const PARAMETERS: [&str; 2] = [STORE_PARAMETER, DIRECTORY_PARAMETER];
const STORE_PARAMETER: &str = "quota";
const DIRECTORY_PARAMETER: &str = "teardown_quota";
const DEFAULT_STORE_BYTES: u64 = 128 << 20;
const DEFAULT_DIRECTORY_BYTES: u64 = 32 << 20;

/// The data of a directory that has had an upload. Only these are measured key by key.
pub(super) const UPLOAD_MARK: &[u8] = b"large";
/// New values smaller than this are records of the engine's own, such as claims and commands.
const SMALLEST_UPLOAD: u64 = 1024;
/// What a znode is taken to cost beside a measured value: its path, its stat and a small value.
const ZNODE_BYTES: u64 = 256;
/// How long a measurement serves. Other processes' uploads in that time can overshoot the quota.
const MEASUREMENT_LIFE: Duration = Duration::from_secs(1);
/// Keeps a request for directories' marks well inside one packet.
const DIRECTORIES_PER_READ: usize = 500;

pub(super) struct Quota {
    store_bytes: u64,
    directory_bytes: u64,
    usage: Mutex<Option<Usage>>,
}

struct Usage {
    measured_at: Instant,
    total: u64,
    by_directory: HashMap<String, u64>,
}

/// The bytes that a commit adds to each directory.
pub(super) struct Upload<'a>(BTreeMap<&'a str, u64>);

impl<'a> Upload<'a> {
    /// The upload in a transaction, if it is one. Progress is told apart by its fence: it also
    /// rewrites a key, at a version, in the directory to which it adds.
    pub(super) fn of(transaction: &'a Transaction) -> Option<Self> {
        let mut added = BTreeMap::new();
        for operation in transaction.operations() {
            if let Operation::Put(key, Expect::Absent, value) = operation {
                *added.entry(key.directory()).or_default() += value.len() as u64;
            }
        }
        for operation in transaction.operations() {
            if let Operation::Put(key, Expect::Version(_), _) = operation {
                added.remove(key.directory());
            }
        }
        added.retain(|_, bytes| *bytes >= SMALLEST_UPLOAD);
        (!added.is_empty()).then_some(Self(added))
    }
}

impl Quota {
    pub(super) fn new(parameters: &[(String, String)]) -> Result<Self, StoreError> {
        let bytes = |wanted: &str, default| match parameters.iter().rfind(|(name, _)| name == wanted) {
            Some((_, text)) => {
                parse_bytes(text).ok_or_else(|| invalid(format!("`{wanted}` must be a size, such as 64MiB")))
            }
            None => Ok(default),
        };
        Ok(Self {
            store_bytes: bytes(STORE_PARAMETER, DEFAULT_STORE_BYTES)?,
            directory_bytes: bytes(DIRECTORY_PARAMETER, DEFAULT_DIRECTORY_BYTES)?,
            usage: Mutex::default(),
        })
    }

    /// Counts an upload against the quota, or refuses it.
    pub(super) async fn admit(
        &self,
        ensemble: &Ensemble,
        client: &Client,
        upload: &Upload<'_>,
    ) -> Result<(), StoreError> {
        let mut cached = self.usage.lock().await;
        let is_usable = |usage: &Usage| {
            // The running count knows of no deletions, so nothing is refused on its word.
            usage.measured_at.elapsed() < MEASUREMENT_LIFE && self.excess(usage, upload).is_none()
        };
        let usage = match cached.take().filter(is_usable) {
            Some(usage) => usage,
            None => measure(client).await.map_err(|error| ensemble.explain(&error))?,
        };
        if let Some((subject, parameter, bound)) = self.excess(&usage, upload) {
            let message = format!(
                "{ensemble:?}: {subject} would pass its quota of {bound} bytes; raise `{parameter}` in the store's \
                 address if the servers have the memory, or use Postgres"
            );
            return Err(StoreError::new(StoreErrorKind::Full, message));
        }
        let usage = cached.insert(usage);
        for (directory, bytes) in &upload.0 {
            usage.total += bytes + ZNODE_BYTES;
            *usage.by_directory.entry((*directory).to_owned()).or_default() += bytes;
        }
        Ok(())
    }

    fn excess(&self, usage: &Usage, upload: &Upload<'_>) -> Option<(&'static str, &'static str, u64)> {
        let held = |directory: &str| usage.by_directory.get(directory).copied().unwrap_or(0);
        if upload.0.iter().any(|(directory, bytes)| held(directory) + bytes > self.directory_bytes) {
            return Some(("the teardown", DIRECTORY_PARAMETER, self.directory_bytes));
        }
        let total = usage.total + upload.0.values().sum::<u64>();
        (total > self.store_bytes).then_some(("the store", STORE_PARAMETER, self.store_bytes))
    }
}

async fn measure(client: &Client) -> Result<Usage, Error> {
    let (directories, znodes) = tokio::try_join!(client.list_children(KEYS), client.count_descendants_number(KEYS))?;
    let mut by_directory = HashMap::new();
    for directories in directories.chunks(DIRECTORIES_PER_READ) {
        let mut reader = client.new_multi_reader();
        directories.iter().try_for_each(|directory| reader.add_get_data(&directory_path(directory)))?;
        let mut measurements = Vec::new();
        for (directory, answer) in directories.iter().zip(reader.commit().await?) {
            if matches!(answer, MultiReadResult::Data { data, .. } if data == UPLOAD_MARK) {
                measurements.push(measure_directory(client, directory.clone()));
            }
        }
        by_directory.extend(try_join_all(measurements).await?);
    }
    let total = znodes as u64 * ZNODE_BYTES + by_directory.values().sum::<u64>();
    Ok(Usage { measured_at: Instant::now(), total, by_directory })
}

async fn measure_directory(client: &Client, directory: String) -> Result<(String, u64), Error> {
    let path = directory_path(&directory);
    let names = match client.list_children(&path).await {
        Err(Error::NoNode) => Vec::new(),
        names => names?,
    };
    let paths: Vec<_> = names.iter().map(|name| format!("{path}/{name}")).collect();
    let looks: Vec<_> = paths.iter().map(|path| client.check_stat(path)).collect();
    let stats = try_join_all(looks).await?;
    Ok((directory, stats.iter().flatten().map(|stat| u64::from(stat.data_length.unsigned_abs())).sum()))
}

fn parse_bytes(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit: u64 = match &text[digits.len()..] {
        "" | "B" => 1,
        "KiB" => 1 << 10,
        "MiB" => 1 << 20,
        "GiB" => 1 << 30,
        "kB" | "KB" => 1_000,
        "MB" => 1_000_000,
        "GB" => 1_000_000_000,
        _ => return None,
    };
    digits.trim().parse::<u64>().ok()?.checked_mul(unit)
}
