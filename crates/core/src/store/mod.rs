//! The small key-value contract that every backend keeps alike.

mod error;
mod transaction;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
pub use error::{StoreError, StoreErrorKind};
use serde::{Deserialize, Serialize};
pub use transaction::{Commit, Expect, Key, Operation, Transaction, Version};

/// The format of what a store holds. A backend records it on first use and refuses a newer one.
pub const FORMAT_VERSION: u32 = 1;
/// The longest directory or name, in bytes.
pub const MAX_NAME_BYTES: usize = 200;
/// The largest value, in bytes.
pub const MAX_VALUE_BYTES: usize = 256 * 1024;
/// The most that the keys and values of one commit may weigh: half of ZooKeeper's packet, which
/// leaves room for its paths, ACLs and framing.
pub const MAX_COMMIT_BYTES: usize = 512 * 1024;
/// The most keys in one commit or one read.
pub const MAX_KEYS: usize = 256;
/// The most names that one listing returns.
pub const MAX_LISTING: usize = 100_000;

/// Durable keys with conditional commits, sessions, and hints that something changed.
///
/// # Guarantees
///
/// - A commit is atomic and, once it is reported as applied, durable.
/// - A read or a listing shows every commit that was applied before it began, whoever made it.
///   The keys of one read need not come from one instant.
/// - A key's version changes with every write to it.
/// - Every call but [`changed`](Self::changed) has a deadline, and all may be cancelled. A
///   cancelled commit has an unknown outcome.
///
/// # What is not guaranteed
///
/// - A key that is deleted and made again may repeat an earlier version, so a fence is a key whose
///   path is never reused.
/// - A server that has been cut off from its peers may answer stale reads until it notices, as a deposed
///   ZooKeeper leader does. It applies no commit, so what rests on a read is checked by a commit.
/// - Hints may be lost or spurious.
#[async_trait]
pub trait CoordinationStore: Send + Sync {
    /// Reads up to [`MAX_KEYS`] keys, answering in the same order.
    async fn read(&self, keys: &[Key]) -> Result<Vec<Option<Entry>>, StoreError>;

    /// The first [`MAX_LISTING`] names in a directory, in byte order. A directory exists while it
    /// has keys; one that does not exist is empty.
    async fn list(&self, directory: &str) -> Result<Vec<String>, StoreError>;

    /// Applies all of a transaction, or none of it.
    ///
    /// After [`StoreErrorKind::Unavailable`] the outcome is unknown, and the commit may still land
    /// later. Send it again; if that conflicts, read back a unique token that it wrote, to tell
    /// "applied" from "fenced". After any other error it was not applied.
    async fn commit(&self, transaction: &Transaction) -> Result<Commit, StoreError>;

    /// Opens a session, which the backend keeps alive until it is closed or dropped. One that it
    /// cannot keep alive is seen as dead within about `ttl`, which the backend may adjust.
    async fn open_session(&self, ttl: Duration) -> Result<Arc<dyn Session>, StoreError>;

    /// Whether a session is alive. Once it is `false` it stays so, and the session's holder has
    /// already stopped trusting it.
    async fn is_alive(&self, session: &SessionId) -> Result<bool, StoreError>;

    /// Returns once `key` may have another version than `seen` (`None`: it did not exist), which is
    /// at once if it already has.
    ///
    /// This is only a hint. It may return early, or never, as for a commit made
    /// [`quietly`](Transaction::quietly), so callers race it against a jittered timer.
    async fn changed(&self, key: &Key, seen: Option<Version>);
}

/// Proof that a worker is alive, by the backend's own means.
#[async_trait]
pub trait Session: Send + Sync {
    /// The session's id, which is never reused.
    fn id(&self) -> &SessionId;

    /// The time to live that the backend granted.
    fn ttl(&self) -> Duration;

    /// Whether the holder can prove, by its own monotonic clock, that no one else sees the session
    /// as dead. It costs no I/O. Once it is `false` it stays so.
    fn is_trusted(&self) -> bool;

    /// Returns when [`is_trusted`](Self::is_trusted) has become `false`.
    async fn lost(&self);

    /// Ends the session at once. If the store cannot be reached, the session expires instead.
    async fn close(&self);
}

/// Names a session: at most 64 ASCII letters and digits, so that it can be part of a key.
#[derive(Clone, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct SessionId(String);

impl SessionId {
    /// The id with this text. A backend treats text that it never issued as a dead session.
    pub fn new(id: impl Into<String>) -> Self {
        Self(id.into())
    }

    /// The id's text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Display for SessionId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// What a key holds.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Entry {
    /// The bytes that were written.
    pub value: Vec<u8>,
    /// The version to name in a conditional write.
    pub version: Version,
}

impl Entry {
    /// An entry with this value and version.
    pub fn new(value: Vec<u8>, version: Version) -> Self {
        Self { value, version }
    }
}
