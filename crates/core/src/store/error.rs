//! The error of a call to a store.

/// Why a call to a store failed.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// The store did not answer, or not in time. It may come back. A commit's outcome is unknown.
    Unavailable,
    /// The store turned us away: a wrong password, an untrusted certificate, a missing right.
    Denied,
    /// The disk or a quota is full. What was committed before is intact.
    Full,
    /// What the store holds cannot be read.
    Damaged,
    /// A newer release of Winddown wrote the store.
    NewerFormat,
    /// The store's address or the request is malformed, or the request is past a limit.
    Invalid,
}

/// A failed call to a store. The message holds no secret.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    kind: StoreErrorKind,
    message: String,
}

impl StoreError {
    /// An error whose message names the cause, for a person.
    pub fn new(kind: StoreErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// Why the call failed.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }
}
