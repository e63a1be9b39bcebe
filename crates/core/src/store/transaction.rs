//! Keys, versions and conditional writes.

use std::collections::BTreeSet;

use super::{MAX_COMMIT_BYTES, MAX_KEYS, MAX_NAME_BYTES, MAX_VALUE_BYTES, StoreError, StoreErrorKind};

/// A name in a directory. Directories do not nest.
///
/// Both parts are ASCII letters, digits, `.`, `_` and `-`, and begin with a letter or a digit, so
/// that they need no escaping in any backend. Users' names are hashed before they become keys.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Key {
    directory: String,
    name: String,
}

impl Key {
    /// The key `name` in `directory`. Stores refuse one that fails [`Key::validate`].
    pub fn new(directory: impl Into<String>, name: impl Into<String>) -> Self {
        Self { directory: directory.into(), name: name.into() }
    }

    /// The directory.
    pub fn directory(&self) -> &str {
        &self.directory
    }

    /// The name within the directory.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Checks both parts.
    pub fn validate(&self) -> Result<(), StoreError> {
        Self::validate_part(&self.directory).and_then(|()| Self::validate_part(&self.name))
    }

    /// Checks a directory or a name.
    pub fn validate_part(part: &str) -> Result<(), StoreError> {
        let is_valid = part.len() <= MAX_NAME_BYTES
            && part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        require(is_valid, || format!("{part:?} cannot be part of a key"))
    }

    /// Checks the keys of one read.
    pub fn validate_all(keys: &[Self]) -> Result<(), StoreError> {
        require(keys.len() <= MAX_KEYS, || format!("a read may name at most {MAX_KEYS} keys"))?;
        keys.iter().try_for_each(Self::validate)
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.directory, self.name)
    }
}

/// The version of one key. Callers only compare it and hand it back.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Version(i64);

impl Version {
    /// For backends: the version with this number.
    pub fn from_raw(number: i64) -> Self {
        Self(number)
    }

    /// For backends: the version's number.
    pub fn to_raw(self) -> i64 {
        self.0
    }
}

/// What a key must be for a commit to apply. Like [`Operation`], this list is closed.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Expect {
    /// It does not exist.
    Absent,
    /// It exists, at any version.
    Present,
    /// It exists at this version.
    Version(Version),
}

impl Expect {
    /// Whether a key at `current` meets the expectation.
    pub fn is_met_by(self, current: Option<Version>) -> bool {
        match self {
            Self::Absent => current.is_none(),
            Self::Present => current.is_some(),
            Self::Version(version) => current == Some(version),
        }
    }
}

impl From<Option<Version>> for Expect {
    /// Expects a key to be as it was read.
    fn from(read: Option<Version>) -> Self {
        read.map_or(Self::Absent, Self::Version)
    }
}

/// One step of a transaction. A backend must handle them all, so this list is closed.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Operation {
    /// Writes the value, if the key is as expected.
    Put(Key, Expect, Vec<u8>),
    /// Removes a key that exists, at the version if one is given.
    Delete(Key, Option<Version>),
    /// Requires that a key exists, at the version if one is given, until the commit has applied.
    Check(Key, Option<Version>),
}

impl Operation {
    /// The key that it concerns.
    pub fn key(&self) -> &Key {
        match self {
            Self::Put(key, ..) | Self::Delete(key, _) | Self::Check(key, _) => key,
        }
    }

    /// What the key must be.
    pub fn expectation(&self) -> Expect {
        match self {
            Self::Put(_, expect, _) => *expect,
            Self::Delete(_, version) | Self::Check(_, version) => version.map_or(Expect::Present, Expect::Version),
        }
    }
}

/// Conditional writes to distinct keys, which apply together or not at all.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Transaction {
    operations: Vec<Operation>,
    quiet: bool,
}

impl Transaction {
    /// A transaction that does nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an [`Operation::Put`].
    pub fn put(&mut self, key: Key, expect: Expect, value: Vec<u8>) -> &mut Self {
        self.operations.push(Operation::Put(key, expect, value));
        self
    }

    /// Adds an [`Operation::Delete`].
    pub fn delete(&mut self, key: Key, version: Option<Version>) -> &mut Self {
        self.operations.push(Operation::Delete(key, version));
        self
    }

    /// Adds an [`Operation::Check`].
    pub fn check(&mut self, key: Key, version: Option<Version>) -> &mut Self {
        self.operations.push(Operation::Check(key, version));
        self
    }

    /// Lets the backend leave out hints. On Postgres a hint serialises commits, so progress
    /// commits send none.
    pub fn quietly(&mut self) -> &mut Self {
        self.quiet = true;
        self
    }

    /// Whether the backend may leave out hints.
    pub fn is_quiet(&self) -> bool {
        self.quiet
    }

    /// The steps, in the order in which they were added.
    pub fn operations(&self) -> &[Operation] {
        &self.operations
    }

    /// Checks the keys, and the limits that all backends share.
    pub fn validate(&self) -> Result<(), StoreError> {
        require(self.operations.len() <= MAX_KEYS, || format!("a commit may name at most {MAX_KEYS} keys"))?;
        let mut seen = BTreeSet::new();
        let mut bytes = 0;
        for operation in &self.operations {
            let key = operation.key();
            key.validate()?;
            require(seen.insert(key), || format!("a commit names {key} twice"))?;
            bytes += key.directory.len() + key.name.len();
            if let Operation::Put(_, _, value) = operation {
                require(value.len() <= MAX_VALUE_BYTES, || format!("{key} is over {MAX_VALUE_BYTES} bytes"))?;
                bytes += value.len();
            }
        }
        require(bytes <= MAX_COMMIT_BYTES, || format!("a commit is over {MAX_COMMIT_BYTES} bytes"))
    }
}

/// The known outcome of a commit. There will never be a third.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Commit {
    /// All of it was applied. These are the new versions of its puts, in their order.
    Applied(Vec<Version>),
    /// A key was not as expected, and nothing was applied.
    Conflict,
}

fn require(condition: bool, message: impl FnOnce() -> String) -> Result<(), StoreError> {
    if condition { Ok(()) } else { Err(StoreError::new(StoreErrorKind::Invalid, message())) }
}
