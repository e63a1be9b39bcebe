//! A transaction as one `multi`, which also makes the directories that it needs.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Mutex;

use futures::future::join_all;
use winddown_core::store::{Commit, Expect, Operation, Transaction, Version};
use zookeeper_client::{Acls, Client, CreateMode, Error, MultiWriteError, MultiWriteResult, MultiWriter};

use super::layout::{directory_path, key_path, version_of};
use super::quota::UPLOAD_MARK;
use crate::support::lock;

/// To ZooKeeper this version matches any.
const ANY_VERSION: i32 = -1;
/// Past this many, all are forgotten, which costs a commit in each a second round trip.
const MAX_KNOWN_DIRECTORIES: usize = 16_384;

/// Sends commits, and remembers which directories probably exist.
///
/// A `multi` cannot create a parent only if it is missing. So each attempt guesses, and a wrong
/// guess fails the whole `multi`, which is then corrected and sent again.
pub(super) struct Committer {
    acls: Acls<'static>,
    known: Mutex<HashSet<String>>,
}

/// What each operation of a `multi` stands for.
enum Step<'a> {
    MakeDirectory(&'a str),
    MarkDirectory(&'a str),
    Apply(&'a Operation),
}

impl Committer {
    pub(super) fn new(acls: Acls<'static>) -> Self {
        Self { acls, known: Mutex::default() }
    }

    /// An upload also marks its directories as worth measuring.
    pub(super) async fn commit(
        &self,
        client: &Client,
        transaction: &Transaction,
        is_upload: bool,
    ) -> Result<Commit, Error> {
        let operations = transaction.operations();
        if operations.iter().any(|operation| expected_version(operation).is_err()) {
            return Ok(Commit::Conflict);
        }
        let mut exists = self.guess_directories(operations);
        loop {
            let directories = exists.iter().filter_map(|(directory, exists)| match exists {
                false => Some(Step::MakeDirectory(directory)),
                true => is_upload.then_some(Step::MarkDirectory(directory)),
            });
            let steps: Vec<_> = directories.chain(operations.iter().map(Step::Apply)).collect();
            let mut writer = client.new_multi_writer();
            steps.iter().try_for_each(|step| self.add(&mut writer, step, is_upload))?;
            let (index, error) = match writer.commit().await {
                Ok(results) => {
                    self.remember(exists.keys().copied());
                    self.remove_emptied_directories(client, operations, &exists).await;
                    return Ok(Commit::Applied(new_versions(&steps, &results)));
                }
                Err(MultiWriteError::OperationFailed { index, source }) => (index, source),
                Err(MultiWriteError::RequestFailed { source }) => return Err(source),
            };
            match (steps.get(index), error) {
                (Some(Step::MakeDirectory(directory)), Error::NodeExists) => {
                    self.remember([*directory]);
                    exists.insert(directory, true);
                }
                (Some(Step::MarkDirectory(directory)), Error::NoNode) => _ = exists.insert(directory, false),
                (Some(Step::Apply(Operation::Put(key, Expect::Absent, _))), Error::NoNode) => {
                    exists.insert(key.directory(), false);
                }
                (Some(Step::Apply(_)), Error::NoNode | Error::NodeExists | Error::BadVersion) => {
                    return Ok(Commit::Conflict);
                }
                (_, error) => return Err(error),
            }
        }
    }

    /// Notes directories in which a key was seen.
    pub(super) fn remember<'a>(&self, directories: impl IntoIterator<Item = &'a str>) {
        let mut known = lock(&self.known);
        if known.len() >= MAX_KNOWN_DIRECTORIES {
            known.clear();
        }
        known.extend(directories.into_iter().map(String::from));
    }

    /// Whether each directory in which a key is to be made exists.
    fn guess_directories<'a>(&self, operations: &'a [Operation]) -> BTreeMap<&'a str, bool> {
        let (creations, others): (Vec<_>, Vec<_>) =
            operations.iter().partition(|operation| operation.expectation() == Expect::Absent);
        let implied: BTreeSet<_> = others.iter().map(|operation| operation.key().directory()).collect();
        let known = lock(&self.known);
        let directories = creations.into_iter().map(|operation| operation.key().directory());
        directories.map(|directory| (directory, implied.contains(directory) || known.contains(directory))).collect()
    }

    fn add(&self, writer: &mut MultiWriter<'_>, step: &Step<'_>, is_upload: bool) -> Result<(), Error> {
        let operation = match step {
            Step::MakeDirectory(directory) => {
                let mark = if is_upload { UPLOAD_MARK } else { &[] };
                return writer.add_create(
                    &directory_path(directory),
                    mark,
                    &CreateMode::Container.with_acls(self.acls),
                );
            }
            Step::MarkDirectory(directory) => {
                return writer.add_set_data(&directory_path(directory), UPLOAD_MARK, None);
            }
            Step::Apply(operation) => operation,
        };
        let (path, version) = (key_path(operation.key()), expected_version(operation)?);
        match operation {
            Operation::Put(_, Expect::Absent, value) => {
                writer.add_create(&path, value, &CreateMode::Persistent.with_acls(self.acls))
            }
            Operation::Put(_, _, value) => writer.add_set_data(&path, value, Some(version)),
            Operation::Delete(..) => writer.add_delete(&path, Some(version)),
            Operation::Check(..) => writer.add_check_version(&path, version),
        }
    }

    /// The server collects empty containers too, but only once a minute and only so many, so that
    /// is left for when this fails.
    async fn remove_emptied_directories(
        &self,
        client: &Client,
        operations: &[Operation],
        filled: &BTreeMap<&str, bool>,
    ) {
        let deletions = operations.iter().filter(|operation| matches!(operation, Operation::Delete(..)));
        let directories: BTreeSet<_> = deletions.map(|operation| operation.key().directory()).collect();
        let remove = async |directory: &str| {
            let path = directory_path(directory);
            // A refused delete would cost the ensemble a write, and a look does not.
            if client.check_stat(&path).await.is_ok_and(|stat| stat.is_some_and(|stat| stat.num_children == 0)) {
                lock(&self.known).remove(directory);
                let _ = client.delete(&path, None).await;
            }
        };
        let mut removals = Vec::new();
        for directory in directories {
            if !filled.contains_key(directory) {
                removals.push(remove(directory));
            }
        }
        join_all(removals).await;
    }
}

/// Fails for a version that no znode can have.
fn expected_version(operation: &Operation) -> Result<i32, Error> {
    let Expect::Version(version) = operation.expectation() else { return Ok(ANY_VERSION) };
    i32::try_from(version.to_raw()).ok().filter(|version| *version != ANY_VERSION).ok_or(Error::BadVersion)
}

fn new_versions(steps: &[Step<'_>], results: &[MultiWriteResult]) -> Vec<Version> {
    let version = |pair: (&Step<'_>, &MultiWriteResult)| match pair {
        (Step::Apply(_), MultiWriteResult::SetData { stat }) => Some(version_of(stat)),
        // Some servers send no stat for a znode made in a `multi`, but every znode starts at 0.
        (Step::Apply(_), MultiWriteResult::Create { .. }) => Some(Version::from_raw(0)),
        _ => None,
    };
    steps.iter().zip(results).filter_map(version).collect()
}
