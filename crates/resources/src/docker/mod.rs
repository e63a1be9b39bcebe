//! The `docker-container`, `docker-network` and `docker-volume` resources, and the import of a
//! Compose project.

mod compose;
mod container;
mod daemon;
mod network;
mod stop;
mod volume;

use std::marker::PhantomData;
use std::sync::Arc;

use winddown_core::{
    Call, Description, Origin, Properties, PropertyError, Registry, Resource, ResourceError, ResourceType,
};

pub use self::compose::{ComposeError, ComposeImport, ImportedStack};
use self::daemon::{Daemon, Daemons};
use crate::Settings;

pub(crate) fn register(registry: &mut Registry, settings: &Settings) {
    let daemons = Arc::new(Daemons::new(settings));
    registry.register(DockerType::<container::Container>(daemons.clone(), PhantomData));
    registry.register(DockerType::<network::Network>(daemons.clone(), PhantomData));
    registry.register(DockerType::<volume::Volume>(daemons, PhantomData));
}

/// What tells one of these resource types from the others.
trait DockerThing: Resource + Sized + 'static {
    /// What a stack file writes after `type:`.
    const KIND: &str;
    /// What it writes beside that.
    type Fields: schemars::JsonSchema;

    fn read(properties: &Properties, daemons: &Daemons) -> Result<Self, PropertyError>;

    /// Where it is, and its name there.
    fn place(&self) -> (&Daemon, &str);
}

struct DockerType<T>(Arc<Daemons>, PhantomData<T>);

impl<T: DockerThing> ResourceType for DockerType<T> {
    fn name(&self) -> &str {
        T::KIND
    }

    fn describe(&self, properties: Properties, _origin: &Origin) -> Result<Description, PropertyError> {
        let thing = T::read(&properties, &self.0)?;
        let (daemon, name) = thing.place();
        Ok(daemon.describe(properties, T::KIND, name))
    }

    fn schema(&self) -> Option<String> {
        crate::schema::of::<T::Fields>()
    }

    fn build(&self, properties: &Properties) -> Result<Box<dyn Resource>, ResourceError> {
        Ok(Box::new(T::read(properties, &self.0)?))
    }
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
