//! The `postgres-database` and `postgres-role` resources.

mod catalog;
mod database;
mod door;
mod evict;
mod role;
mod servers;
mod session;
mod store_guard;

use std::marker::PhantomData;
use std::sync::Arc;

use winddown_core::{Description, Origin, Properties, PropertyError, Registry, Resource, ResourceError, ResourceType};
use winddown_store::postgres::Server;

use self::servers::Servers;
use crate::Settings;

pub(crate) fn register(registry: &mut Registry, settings: &Settings) {
    let servers = Arc::new(Servers::new(settings));
    registry.register(PostgresType::<database::Database>(servers.clone(), PhantomData));
    registry.register(PostgresType::<role::Role>(servers, PhantomData));
}

/// What tells one of these resource types from the others.
trait PostgresThing: Resource + Sized + 'static {
    /// What a stack file writes after `type:`.
    const KIND: &str;
    /// What it writes beside that.
    type Fields: schemars::JsonSchema;

    fn read(properties: &Properties, servers: &Servers) -> Result<Self, PropertyError>;

    /// Where it is, and its name there.
    fn place(&self) -> (&Server, &str);
}

struct PostgresType<T>(Arc<Servers>, PhantomData<T>);

impl<T: PostgresThing> ResourceType for PostgresType<T> {
    fn name(&self) -> &str {
        T::KIND
    }

    fn describe(&self, properties: Properties, _origin: &Origin) -> Result<Description, PropertyError> {
        let thing = T::read(&properties, &self.0)?;
        let (server, name) = thing.place();
        Ok(servers::describe(server, properties, T::KIND, name))
    }

    fn schema(&self) -> Option<String> {
        crate::schema::of::<T::Fields>()
    }

    fn build(&self, properties: &Properties) -> Result<Box<dyn Resource>, ResourceError> {
        Ok(Box::new(T::read(properties, &self.0)?))
    }
}
