//! Backups: a folder for each sweep, with a manifest and a copy of each file.

mod acls;
mod folder;
mod manifest;
mod restore;
mod write;

pub(crate) use folder::{discard, expire};
pub use restore::{Backup, RestoreReport};
pub(crate) use write::write;

fn failure(action: &str, path: &std::path::Path, cause: impl std::fmt::Display) -> crate::Error {
    crate::Error::Backup(format!("cannot {action} {}: {cause}", path.display()))
}
