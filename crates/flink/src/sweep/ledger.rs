//! What sweeps remember between runs, in the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use winddown_core::CoordinationStore;
use winddown_core::store::{Commit, Entry, Key, MAX_COMMIT_BYTES, MAX_KEYS, MAX_VALUE_BYTES, Transaction};

use crate::clock::{self, Millis};
use crate::error::{Error, Result};
use crate::plan::Fingerprint;
use crate::record;

const DIRECTORY: &str = "janitor.marks";
/// A fingerprint always falls on the same page, so a crash between two commits loses no entry.
const PAGES: usize = 64;
/// Leaves room on a page for the files of a removal. Marks beyond it wait for a later sweep.
const MAX_MARKS_ON_A_PAGE: usize = 2500;
/// A page is written this often even if it has not changed, to show that its site is still swept.
const REFRESH_AFTER: Millis = 24 * 3600 * 1000;
const ABANDONED_AFTER: Millis = 90 * REFRESH_AFTER;
const MAX_CONFLICTS: usize = 10;

#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub(super) struct Memory {
    /// When each piece of garbage was first seen as it is.
    pub(super) marks: BTreeMap<Fingerprint, Millis>,
    /// The files and directories of removals that have begun, each with its cluster. Once the
    /// znodes are gone, nothing else shows that they are garbage.
    pub(super) condemned: BTreeMap<Fingerprint, String>,
}

#[derive(Default, Deserialize, Serialize)]
struct Page {
    format: u32,
    written: Millis,
    memory: Memory,
}

pub(super) struct Ledger {
    store: Arc<dyn CoordinationStore>,
    keys: Vec<Key>,
}

impl Ledger {
    pub(super) fn new(store: Arc<dyn CoordinationStore>, site: &Fingerprint) -> Self {
        Self { store, keys: (0..PAGES).map(|page| Key::new(DIRECTORY, format!("{}.{page}", site.as_str()))).collect() }
    }

    pub(super) async fn read(&self) -> Result<Memory> {
        Ok(merge(&self.pages(&self.keys).await?))
    }

    /// Applies `edit`, again if another sweep wrote meanwhile.
    pub(super) async fn update(&self, edit: impl Fn(&mut Memory)) -> Result<()> {
        for _ in 0..MAX_CONFLICTS {
            let pages = self.pages(&self.keys).await?;
            let mut memory = merge(&pages);
            edit(&mut memory);
            if self.write(&pages, split(memory)).await? {
                return Ok(());
            }
        }
        Err(Error::Store("other sweeps keep changing the marks; try again".to_owned()))
    }

    /// Removes the pages of sites that nobody has swept for months.
    pub(super) async fn collect_abandoned(&self) -> Result<()> {
        let all = self.store.list(DIRECTORY).await?.into_iter().map(|name| Key::new(DIRECTORY, name));
        let others: Vec<Key> = all.filter(|key| !self.keys.contains(key)).collect();
        for keys in others.chunks(MAX_KEYS) {
            let mut transaction = Transaction::new();
            for (key, entry) in keys.iter().zip(self.store.read(keys).await?) {
                let is_abandoned = |entry: &Entry| {
                    record::parse::<Page>(&entry.value).is_ok_and(|page| page.written < clock::now() - ABANDONED_AFTER)
                };
                if let Some(entry) = entry.filter(is_abandoned) {
                    transaction.delete(key.clone(), Some(entry.version));
                }
            }
            self.commit(&transaction).await?;
        }
        Ok(())
    }

    async fn pages(&self, keys: &[Key]) -> Result<Vec<(Option<Entry>, Page)>> {
        let entries = self.store.read(keys).await?;
        let parse = |(key, entry): (&Key, Option<Entry>)| {
            let page = entry.as_ref().map(|entry| record::parse(&entry.value)).transpose();
            Ok((entry, page.map_err(|why| Error::Store(format!("{key} {why}")))?.unwrap_or_default()))
        };
        keys.iter().zip(entries).map(parse).collect()
    }

    // An empty page is deleted, so its versions can repeat and a write from a stale read can pass.
    // That loses a mark or brings one back, and a mark only ever says "this was seen at that time".
    async fn write(&self, old: &[(Option<Entry>, Page)], new: Vec<Memory>) -> Result<bool> {
        let now = clock::now();
        let (mut transaction, mut bytes) = (Transaction::new(), 0);
        for ((key, (entry, page)), memory) in self.keys.iter().zip(old).zip(new) {
            let version = entry.as_ref().map(|entry| entry.version);
            if memory == Memory::default() {
                if version.is_some() {
                    transaction.delete(key.clone(), version);
                }
            } else if memory != page.memory || page.written < now - REFRESH_AFTER {
                let value = serde_json::to_vec(&Page { format: record::FORMAT, written: now, memory });
                let value = value.ok().filter(|value| value.len() <= MAX_VALUE_BYTES).ok_or_else(|| {
                    Error::Input("these are too many files for one sweep; lower --max-clusters".to_owned())
                })?;
                if bytes + value.len() > MAX_COMMIT_BYTES * 3 / 4 {
                    if !self.commit(&std::mem::take(&mut transaction)).await? {
                        return Ok(false);
                    }
                    bytes = 0;
                }
                bytes += value.len();
                transaction.put(key.clone(), version.into(), value);
            }
        }
        self.commit(&transaction).await
    }

    async fn commit(&self, transaction: &Transaction) -> Result<bool> {
        Ok(transaction.operations().is_empty() || self.store.commit(transaction).await? != Commit::Conflict)
    }
}

fn merge(pages: &[(Option<Entry>, Page)]) -> Memory {
    let memories = || pages.iter().map(|(_, page)| &page.memory);
    Memory {
        marks: memories().flat_map(|memory| memory.marks.clone()).collect(),
        condemned: memories().flat_map(|memory| memory.condemned.clone()).collect(),
    }
}

fn split(memory: Memory) -> Vec<Memory> {
    let page_of = |fingerprint: &Fingerprint| {
        fingerprint.as_str().get(..2).and_then(|byte| usize::from_str_radix(byte, 16).ok()).unwrap_or(0) % PAGES
    };
    let mut pages = vec![Memory::default(); PAGES];
    let mut oldest_first: Vec<_> = memory.marks.into_iter().collect();
    oldest_first.sort_by_key(|(_, since)| *since);
    for (fingerprint, since) in oldest_first {
        let marks = &mut pages[page_of(&fingerprint)].marks;
        if marks.len() < MAX_MARKS_ON_A_PAGE {
            marks.insert(fingerprint, since);
        }
    }
    for (fingerprint, cluster) in memory.condemned {
        pages[page_of(&fingerprint)].condemned.insert(fingerprint, cluster);
    }
    pages
}

#[cfg(test)]
mod tests {
    use winddown_core::store::Expect;

    use super::*;
    use crate::plan::Evidence;

    async fn ledger(scratch: &tempfile::TempDir) -> Ledger {
        let store = winddown_store::open(&format!("sqlite://{}/store.db", scratch.path().display())).await.unwrap();
        Ledger::new(store, &Evidence::about("site").finish())
    }

    async fn put(ledger: &Ledger, key: &Key, value: String) {
        assert!(ledger.commit(Transaction::new().put(key.clone(), Expect::Absent, value.into())).await.unwrap());
    }

    #[tokio::test]
    async fn more_marks_than_fit_one_commit_are_kept_and_leave_no_key_behind() {
        let scratch = tempfile::tempdir().unwrap();
        let ledger = ledger(&scratch).await;
        let marks: BTreeMap<_, _> = (0..15_000).map(|n| (Evidence::about(&n.to_string()).finish(), n)).collect();
        ledger.update(|memory| memory.marks.clone_from(&marks)).await.unwrap();
        assert_eq!(ledger.read().await.unwrap().marks, marks);

        ledger.update(|memory| memory.marks.clear()).await.unwrap();
        assert_eq!(ledger.store.list(DIRECTORY).await.unwrap(), [""; 0]);
    }

    #[tokio::test]
    async fn only_the_marks_of_an_abandoned_site_are_collected() {
        let scratch = tempfile::tempdir().unwrap();
        let ledger = ledger(&scratch).await;
        for (name, written) in [("old.0", 1), ("recent.0", clock::now())] {
            let page = format!(r#"{{"format":1,"written":{written},"memory":{{"marks":{{}},"condemned":{{}}}}}}"#);
            put(&ledger, &Key::new(DIRECTORY, name), page).await;
        }
        ledger.collect_abandoned().await.unwrap();
        assert_eq!(ledger.store.list(DIRECTORY).await.unwrap(), ["recent.0"]);
    }

    /// If a file's fingerprint changed, a sweep that an upgrade interrupts would never remove it.
    #[tokio::test]
    async fn a_page_of_format_version_1_still_names_its_files() {
        let scratch = tempfile::tempdir().unwrap();
        let ledger = ledger(&scratch).await;
        let page = r#"{"format":1,"written":1,"memory":{"marks":{"FILE":7},"condemned":{"FILE":"orders"}}}"#;
        put(&ledger, &ledger.keys[0], page.replace("FILE", "a5962dbf18e6f5893eb8e52dde350164")).await;
        let entry = crate::snapshot::Entry { size: 16, modified: Some(1000), ..Default::default() };
        let (file, memory) =
            (Fingerprint::of_entry("orders/submittedJobGraph635317f9bab3", &entry), ledger.read().await.unwrap());
        assert_eq!((memory.marks[&file], memory.condemned[&file].as_str()), (7, "orders"));
    }

    #[tokio::test]
    async fn marks_of_a_newer_format_are_refused_by_name() {
        let scratch = tempfile::tempdir().unwrap();
        let ledger = ledger(&scratch).await;
        put(&ledger, &ledger.keys[0], r#"{"format":2}"#.to_owned()).await;
        assert!(ledger.read().await.unwrap_err().to_string().contains("format version 2"));
    }
}
