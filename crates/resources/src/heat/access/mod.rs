//! Which Heat to talk to, and as whom. Errors are messages for a person, and hold no secret.

mod clouds_file;
mod keystone;
mod options;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use url::Url;
use winddown_core::{Call, ResourceError};

pub(super) use self::keystone::Grant;
use self::keystone::Keystone;
use self::options::{Options, Variables};
use crate::Settings;
use crate::http::client::{Clients, Tls};
use crate::server::is_loopback;

/// Bounds the memory of a worker that meets ever new endpoints.
const CLOUDS_KEPT: usize = 64;

/// Where the address of a Heat, and the credentials for it, come from.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Source {
    /// The URL of a Heat without authentication, project included. No credentials are sent to it.
    Endpoint(String),
    /// A named connection of the configuration.
    Connection(String),
    /// A cloud of `clouds.yaml`.
    Cloud(String),
    /// The cloud that `OS_CLOUD` names, or else the other `OS_*` variables.
    Environment,
}

impl Source {
    /// Writes down what `OS_CLOUD` says now, so that a worker with other variables uses the same cloud.
    pub(super) fn made_explicit(self) -> Self {
        match (&self, Variables::of_process().get("OS_CLOUD")) {
            (Self::Environment, Some(cloud)) => Self::Cloud(cloud),
            _ => self,
        }
    }

    /// The field of a stack file that says this, and its value.
    pub(super) fn field(&self) -> Option<(&'static str, &str)> {
        match self {
            Self::Endpoint(url) => Some(("endpoint", url)),
            Self::Connection(name) => Some(("connection", name)),
            Self::Cloud(name) => Some(("cloud", name)),
            Self::Environment => None,
        }
    }
}

/// The clouds in use. Resources with equal settings share one, and so its sockets and its token.
pub(super) struct Clouds {
    settings: Settings,
    open: Mutex<HashMap<Options, Arc<Cloud>>>,
}

impl Clouds {
    pub(super) fn new(settings: Settings) -> Self {
        Self { settings, open: Mutex::default() }
    }

    /// Reads the files each time, so that a worker takes up a changed password. It uses no network.
    pub(super) fn get(&self, source: &Source) -> Result<Arc<Cloud>, String> {
        let options = Options::of(source, &self.settings, &Variables::of_process())?;
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cloud) = open.get(&options) {
            return Ok(cloud.clone());
        }
        let cloud = Arc::new(Cloud::new(&options).map_err(|cause| match source {
            Source::Connection(name) => format!("connection `{name}`: {cause}"),
            Source::Cloud(name) => format!("cloud `{name}`: {cause}"),
            Source::Environment => format!("the OS_* variables: {cause}"),
            Source::Endpoint(_) => cause,
        })?);
        if open.len() >= CLOUDS_KEPT {
            open.clear();
        }
        open.insert(options, cloud.clone());
        Ok(cloud)
    }
}

/// One project of one Heat.
pub(super) struct Cloud {
    pub(super) clients: Clients,
    door: Door,
}

enum Door {
    Open(Url),
    Keystone(Box<Keystone>),
}

impl Cloud {
    fn new(options: &Options) -> Result<Self, String> {
        let file = |key| options.get(key).map(Into::into);
        let clients = Clients::new(Tls { ca_file: file("cacert"), cert_file: file("cert"), key_file: file("key") });
        let door = match options.get("auth_url") {
            Some(auth_url) if options.get("auth_type") != Some("none") => {
                Door::Keystone(Box::new(Keystone::new(auth_url, options)?))
            }
            _ => Door::Open(heat_url(options.heat_endpoint().ok_or("neither `auth_url` nor `endpoint` is set")?)?),
        };
        Ok(Self { clients, door })
    }

    /// The target that deletes on this Heat load, whatever their project.
    pub(super) fn target(&self) -> String {
        match &self.door {
            Door::Open(url) => url.origin().ascii_serialization(),
            Door::Keystone(keystone) => keystone.target(),
        }
    }

    pub(super) fn is_on_this_host(&self) -> bool {
        match &self.door {
            Door::Open(url) => is_loopback(url),
            Door::Keystone(keystone) => keystone.is_on_this_host(),
        }
    }

    /// Tells this project's stack names from those of other projects and clouds.
    pub(super) fn namespace(&self) -> String {
        match &self.door {
            Door::Open(url) => format!("heat {url}"),
            Door::Keystone(keystone) => format!("{} {}", keystone.target(), keystone.project()),
        }
    }

    /// Heat's address and a token for it, other than `rejected`.
    pub(super) async fn grant(&self, rejected: Option<&Grant>, call: &Call) -> Result<Grant, ResourceError> {
        match &self.door {
            Door::Open(url) => Ok(Grant { endpoint: url.clone(), token: None }),
            Door::Keystone(keystone) => keystone.grant(&self.clients, rejected, call).await,
        }
    }
}

/// A URL that paths can be appended to, with no slash at its end.
fn base_url(written: &str) -> Result<Url, String> {
    let url = Url::parse(written.trim().trim_end_matches('/')).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("a URL begins with http:// or https:// and a host")?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err("the URL must hold no credentials, `?` or `#`".to_owned());
    }
    Ok(url)
}

/// Under any other path Heat would take a part of the URL for a stack's name, and say "not found".
fn heat_url(written: &str) -> Result<Url, String> {
    let url = base_url(written)?;
    if url.path().rsplit('/').nth(1) != Some("v1") {
        return Err("Heat's URL ends in /v1/ and the project, as in http://heat:8004/v1/admin".to_owned());
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_ends_in_its_project() {
        assert_eq!(heat_url(" http://heat.test/api/v1/p/\r\n").unwrap().as_str(), "http://heat.test/api/v1/p");
        for wrong in ["heat.test:8004/v1/p", "http://heat.test", "http://heat.test/v1", "http://heat.test/v1/p/stacks"]
        {
            assert!(heat_url(wrong).is_err(), "{wrong}");
        }
        assert!(!heat_url("http://me:hunter2@heat.test/v1/p").unwrap_err().contains("hunter2"));
    }
}
