//! The `http` resource: DELETE a URL, then GET it until it answers 404 or 410.

mod address;
pub(crate) mod client;
mod connection;
mod credentials;
pub(crate) mod reply;
mod resource;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use serde::Deserialize;
use winddown_core::{
    DefaultTarget, Description, Origin, Properties, PropertyError, Registry, Resource, ResourceError, ResourceType,
};

use self::connection::Connection;
use self::resource::HttpResource;
use crate::Settings;
use crate::server::is_loopback;

pub(crate) fn register(registry: &mut Registry, settings: &Settings) {
    registry.register(HttpType { settings: settings.clone(), anonymous: Arc::default(), named: Mutex::default() });
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Fields {
    url: String,
    connection: Option<String>,
    probe: Option<bool>,
}

struct HttpType {
    settings: Settings,
    anonymous: Arc<Connection>,
    /// Resources that name one connection share its sockets and its token.
    named: Mutex<HashMap<String, Arc<Connection>>>,
}

impl HttpType {
    fn connection(&self, name: Option<&str>) -> Result<Arc<Connection>, String> {
        let Some(name) = name else { return Ok(self.anonymous.clone()) };
        let mut named = self.named.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(connection) = named.get(name) {
            return Ok(connection.clone());
        }
        let connection = Connection::new(self.settings.connection(name)?);
        let connection = Arc::new(connection.map_err(|cause| format!("connection `{name}`: {cause}"))?);
        named.insert(name.to_owned(), connection.clone());
        Ok(connection)
    }

    fn locate(&self, fields: &Fields) -> Result<(Arc<Connection>, url::Url), PropertyError> {
        let connection = self.connection(fields.connection.as_deref());
        let connection = connection.map_err(|cause| PropertyError::field("connection", cause))?;
        let url = connection.resolve(&fields.url).map_err(|cause| PropertyError::field("url", cause))?;
        Ok((connection, url))
    }
}

impl ResourceType for HttpType {
    fn name(&self) -> &str {
        "http"
    }

    fn describe(&self, properties: Properties, _origin: &Origin) -> Result<Description, PropertyError> {
        let (_, url) = self.locate(&properties.parse()?)?;
        let target = DefaultTarget::Shared(url.origin().ascii_serialization());
        let description = Description::new(properties.with("url", url.as_str()), target);
        Ok(description.bound_to_host(is_loopback(&url)).with_footprint(address::footprint(&url)))
    }

    fn schema(&self) -> Option<String> {
        crate::schema::of::<Fields>()
    }

    fn build(&self, properties: &Properties) -> Result<Box<dyn Resource>, ResourceError> {
        let fields: Fields = properties.parse()?;
        let (connection, url) = self.locate(&fields)?;
        Ok(Box::new(HttpResource::new(connection, url, fields.probe.unwrap_or(true))))
    }
}
