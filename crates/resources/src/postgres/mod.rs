//! The `postgres-database` and `postgres-role` resources.

mod catalog;
mod database;
mod door;
mod evict;
mod role;
mod servers;
mod session;
mod store_guard;

use std::sync::Arc;

use winddown_core::Registry;

use crate::Settings;

pub(crate) fn register(registry: &mut Registry, settings: &Settings) {
    let servers = Arc::new(servers::Servers::new(settings));
    registry.register(database::DatabaseType(servers.clone()));
    registry.register(role::RoleType(servers));
}
