//! Groups of reads and commits as calls of the schema's functions.

use tokio_postgres::Row;
use tokio_postgres::types::{FromSqlOwned, Type};
use winddown_core::store::{Commit, Entry, Expect, Key, Operation, StoreError, Transaction, Version};

use super::link::Link;
use crate::support::{damaged, first_version};

pub(super) async fn read(link: &mut Link, requests: &[Vec<Key>]) -> Result<Vec<Vec<Option<Entry>>>, StoreError> {
    let (directories, names) = parts(requests.iter().flatten());
    let parameters = [(&directories as _, Type::TEXT_ARRAY), (&names as _, Type::TEXT_ARRAY)];
    let rows = link.query("SELECT version, value FROM winddown.read($1, $2)", &parameters).await?;
    if rows.len() != names.len() {
        return Err(unexpected("a wrong number of rows"));
    }
    let mut entries = rows.iter().map(|row| {
        let (version, value): (Option<i64>, Option<Vec<u8>>) = (column(row, 0)?, column(row, 1)?);
        Ok(value.zip(version).map(|(value, version)| Entry::new(value, Version::from_raw(version))))
    });
    requests.iter().map(|keys| entries.by_ref().take(keys.len()).collect()).collect()
}

pub(super) async fn commit(link: &mut Link, transactions: &[Transaction]) -> Result<Vec<Commit>, StoreError> {
    let operations = || transactions.iter().flat_map(Transaction::operations);
    let sizes: Vec<_> = transactions.iter().map(|transaction| transaction.operations().len() as i32).collect();
    let hinted: Vec<_> = transactions.iter().map(|transaction| !transaction.is_quiet()).collect();
    let (directories, names) = parts(operations().map(Operation::key));
    let (kinds, versions): (Vec<_>, Vec<_>) = operations().map(kind_and_version).unzip();
    let contents: Vec<_> = operations().map(content).collect();
    let parameters = [
        (&sizes as _, Type::INT4_ARRAY),
        (&hinted as _, Type::BOOL_ARRAY),
        (&kinds as _, Type::TEXT_ARRAY),
        (&directories as _, Type::TEXT_ARRAY),
        (&names as _, Type::TEXT_ARRAY),
        (&versions as _, Type::INT8_ARRAY),
        (&contents as _, Type::BYTEA_ARRAY),
    ];
    let rows = link.query("SELECT winddown.apply($1, $2, $3, $4, $5, $6, $7)", &parameters).await?;
    let results: Vec<Option<i64>> = only_value(&rows)?;
    if results.len() != names.len() {
        return Err(unexpected("a wrong number of versions"));
    }
    let mut results = results.into_iter();
    let outcome = |transaction: &Transaction| {
        let own: Vec<_> = transaction.operations().iter().zip(results.by_ref()).collect();
        if own.iter().any(|(_, version)| version.is_none()) {
            return Commit::Conflict;
        }
        let puts = own.into_iter().filter(|(operation, _)| matches!(operation, Operation::Put(..)));
        Commit::Applied(puts.filter_map(|(_, version)| version.map(Version::from_raw)).collect())
    };
    Ok(transactions.iter().map(outcome).collect())
}

/// A transaction's keys and bytes.
pub(super) fn weight(transaction: &Transaction) -> (usize, usize) {
    let operations = transaction.operations();
    (operations.len(), operations.iter().map(|operation| content(operation).len()).sum())
}

pub(super) fn only_value<T: FromSqlOwned>(rows: &[Row]) -> Result<T, StoreError> {
    match rows {
        [row] => column(row, 0),
        _ => Err(unexpected("a wrong number of rows")),
    }
}

fn parts<'a>(keys: impl Iterator<Item = &'a Key>) -> (Vec<&'a str>, Vec<&'a str>) {
    keys.map(|key| (key.directory(), key.name())).unzip()
}

fn kind_and_version(operation: &Operation) -> (&'static str, Option<i64>) {
    let (kind, version) = match operation {
        Operation::Put(_, Expect::Absent, _) => ("create", Some(first_version())),
        Operation::Put(_, Expect::Present, _) => ("update", None),
        Operation::Put(_, Expect::Version(version), _) => ("update", Some(*version)),
        Operation::Delete(_, version) => ("delete", *version),
        Operation::Check(_, version) => ("check", *version),
    };
    (kind, version.map(Version::to_raw))
}

fn content(operation: &Operation) -> &[u8] {
    if let Operation::Put(_, _, value) = operation { value } else { &[] }
}

fn column<T: FromSqlOwned>(row: &Row, index: usize) -> Result<T, StoreError> {
    row.try_get(index).map_err(|error| unexpected(&error.to_string()))
}

fn unexpected(what: &str) -> StoreError {
    damaged(format!("the schema `winddown` in Postgres is not as Winddown made it: {what}"))
}
