//! The `docker-container`, `docker-network` and `docker-volume` resources, and the import of a
//! Compose project.

mod compose;
mod container;
mod daemon;
mod network;
mod stop;
mod volume;

use std::sync::Arc;

use winddown_core::{Call, PropertyError, Registry, ResourceError};

pub use self::compose::{ComposeError, ComposeImport, ImportedStack};
use self::daemon::Daemons;
use crate::Settings;
use crate::family::Kin;

pub(crate) fn register(registry: &mut Registry, settings: &Settings) {
    let daemons = Arc::new(Daemons::new(settings));
    container::Container::register(registry, &daemons);
    network::Network::register(registry, &daemons);
    volume::Volume::register(registry, &daemons);
}

/// Checks the name of a container or a volume by Docker's own rule, which also makes it safe in a URL.
fn check_name(name: &str) -> Result<(), PropertyError> {
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || "_.-".contains(character);
    if name.starts_with(|first: char| first.is_ascii_alphanumeric()) && name.chars().all(is_allowed) {
        return Ok(());
    }
    let rule = "it begins with a letter or a digit, and has only those, `_`, `.` and `-`";
    Err(PropertyError::field("name", format!("`{name}` is not a Docker name: {rule}")))
}

/// The id in a pin, which goes into a URL.
fn pinned_id(call: &Call) -> Result<Option<&str>, ResourceError> {
    match call.identity() {
        Some(id) if id.is_empty() || !id.chars().all(|character| character.is_ascii_alphanumeric()) => {
            Err(ResourceError::refused(format!("the pinned identity `{id}` is not a Docker id")))
        }
        id => Ok(id),
    }
}
