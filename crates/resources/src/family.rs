//! Resource types that share their servers, and differ only in what they name there.

use std::sync::Arc;

use winddown_core::{Description, Origin, Properties, PropertyError, Registry, Resource, ResourceError, ResourceType};

/// What tells one such type from the others.
pub(crate) trait Kin: Resource + Sized + 'static {
    /// What a stack file writes after `type:`.
    const KIND: &str;
    /// What it writes beside that.
    type Fields: schemars::JsonSchema;
    /// The servers that this host's configuration leads to.
    type Servers: Send + Sync;

    fn read(properties: &Properties, servers: &Self::Servers) -> Result<Self, PropertyError>;

    fn describe(&self, properties: Properties) -> Description;

    fn register(registry: &mut Registry, servers: &Arc<Self::Servers>) {
        registry.register(TypeOf::<Self>(servers.clone()));
    }
}

struct TypeOf<T: Kin>(Arc<T::Servers>);

impl<T: Kin> ResourceType for TypeOf<T> {
    fn name(&self) -> &str {
        T::KIND
    }

    fn describe(&self, properties: Properties, _origin: &Origin) -> Result<Description, PropertyError> {
        Ok(T::read(&properties, &self.0)?.describe(properties))
    }

    fn schema(&self) -> Option<String> {
        crate::schema::of::<T::Fields>()
    }

    fn build(&self, properties: &Properties) -> Result<Box<dyn Resource>, ResourceError> {
        Ok(Box::new(T::read(properties, &self.0)?))
    }
}
