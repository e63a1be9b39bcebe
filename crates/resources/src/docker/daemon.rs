//! Which Docker daemon a resource means, and what its errors call for.

use std::error::Error as _;
use std::path::PathBuf;
use std::sync::OnceLock;

use bollard::errors::Error;
use bollard::{API_DEFAULT_VERSION, Docker};
use serde::Deserialize;
use url::Url;
use winddown_core::{DefaultTarget, Description, Footprint, Properties, PropertyError, ResourceError};

use crate::Settings;
use crate::server::is_loopback;

const DEFAULT_ADDRESS: &str = "unix:///var/run/docker.sock";

/// Removing a large volume is one slow request. The resource's own timeout bounds it too.
const REQUEST_TIMEOUT_SECONDS: u64 = 3600;

/// A connection's fields, or the same taken from the standard variables.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    url: String,
    /// Holds `ca.pem`, `cert.pem` and `key.pem`, and turns TLS on.
    cert_path: Option<PathBuf>,
}

impl Fields {
    fn from_environment() -> Result<Self, String> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let own_directory = || std::env::home_dir().unwrap_or_default().join(".docker");
        let directory = variable("DOCKER_CONFIG").map_or_else(own_directory, PathBuf::from);
        let Some(url) = variable("DOCKER_HOST") else {
            let chosen = || {
                let text = std::fs::read(directory.join("config.json")).ok()?;
                Some(
                    serde_json::from_slice::<serde_json::Value>(&text)
                        .ok()?
                        .get("currentContext")?
                        .as_str()?
                        .to_owned(),
                )
            };
            // The default socket is not the daemon that this user's `docker ps` shows.
            return match variable("DOCKER_CONTEXT").or_else(chosen).filter(|name| !matches!(&**name, "" | "default")) {
                Some(name) => Err(format!(
                    "the Docker context `{name}` is selected, and contexts are not read; set DOCKER_HOST to its address"
                )),
                None => Ok(Self { url: DEFAULT_ADDRESS.to_owned(), cert_path: None }),
            };
        };
        let cert_path =
            variable("DOCKER_TLS_VERIFY").map(|_| variable("DOCKER_CERT_PATH").map_or(directory, Into::into));
        Ok(Self { url, cert_path })
    }
}

/// The daemons that a host's configuration and environment lead to.
pub(super) struct Daemons {
    settings: Settings,
    standard: OnceLock<Result<Daemon, String>>,
}

impl Daemons {
    pub(super) fn new(settings: &Settings) -> Self {
        Self { settings: settings.clone(), standard: OnceLock::new() }
    }

    pub(super) fn get(&self, connection: Option<&str>) -> Result<Daemon, PropertyError> {
        let Some(name) = connection else {
            let standard = || Daemon::new(Fields::from_environment()?).map_err(|cause| format!("DOCKER_HOST: {cause}"));
            return self.standard.get_or_init(standard).clone().map_err(PropertyError::new);
        };
        let named = |fields| Daemon::new(fields).map_err(|cause| format!("connection `{name}`: {cause}"));
        self.settings.connection(name).and_then(named).map_err(|cause| PropertyError::field("connection", cause))
    }
}

#[derive(Clone)]
pub(super) struct Daemon {
    address: String,
    cert_path: Option<PathBuf>,
    is_on_this_host: bool,
}

impl Daemon {
    fn new(Fields { url, cert_path }: Fields) -> Result<Self, String> {
        let url = url.trim();
        if url.starts_with("unix:///") {
            return Ok(Self { address: url.to_owned(), cert_path: None, is_on_this_host: true });
        }
        // As `http`, the host is read as an address where it is one.
        let parsed = url.strip_prefix("tcp://").and_then(|rest| Url::parse(&format!("http://{rest}")).ok());
        let parsed = parsed.filter(|parsed| parsed.username().is_empty() && parsed.path() == "/");
        let parsed = parsed.ok_or("a daemon's address is unix:///PATH or tcp://HOST:PORT")?;
        let usual_port = if cert_path.is_some() { 2376 } else { 2375 };
        let port = parsed.port().unwrap_or(if url.trim_end_matches('/').ends_with(":80") { 80 } else { usual_port });
        let address = format!("tcp://{}:{port}", parsed.host_str().unwrap_or_default());
        Ok(Self { address, cert_path, is_on_this_host: is_loopback(&parsed) })
    }

    pub(super) fn address(&self) -> &str {
        &self.address
    }

    pub(super) fn is_behind_socket(&self) -> bool {
        self.address.starts_with("unix:")
    }

    /// The description of this daemon's `kind` of thing called `name`.
    pub(super) fn describe(&self, properties: Properties, kind: &str, name: &str) -> Description {
        Description::new(properties, DefaultTarget::Shared(self.address.clone()))
            .bound_to_host(self.is_on_this_host)
            .with_identity()
            .with_footprint(Footprint::new(&self.address, [kind, name]))
    }

    /// A client. It connects for each request.
    pub(super) fn client(&self) -> Result<Docker, ResourceError> {
        let (address, timeout, version) = (self.address(), REQUEST_TIMEOUT_SECONDS, API_DEFAULT_VERSION);
        let client = match &self.cert_path {
            Some(directory) => {
                let [key, cert, ca] = ["key.pem", "cert.pem", "ca.pem"].map(|file| directory.join(file));
                Docker::connect_with_ssl(address, &key, &cert, &ca, timeout, version)
            }
            None if self.is_behind_socket() => Docker::connect_with_unix(address, timeout, version),
            None => Docker::connect_with_http(address, timeout, version),
        };
        client.map_err(|error| self.explain(&error))
    }

    pub(super) fn explain(&self, error: &Error) -> ResourceError {
        if let Error::DockerResponseServerError { status_code, message } = error {
            let message = format!("Docker answered {status_code}: {}", message.trim());
            return match status_code {
                429 | 503 => ResourceError::overloaded(message),
                // A network or volume that is in use, perhaps by a container on its way out.
                403 if message.contains("active endpoints") => ResourceError::retry(message),
                409 | 500.. => ResourceError::retry(message),
                _ => ResourceError::give_up(message),
            };
        }
        let innermost = std::iter::successors(error.source(), |&cause| cause.source()).last();
        let cause = innermost.map_or_else(|| error.to_string(), ToString::to_string);
        let message = format!("cannot talk to Docker at {}: {cause}", self.address);
        let io_kind = innermost.and_then(|cause| cause.downcast_ref::<std::io::Error>()).map(std::io::Error::kind);
        let is_final = io_kind == Some(std::io::ErrorKind::PermissionDenied)
            || matches!(error, Error::CertPathError { .. } | Error::CertParseError { .. });
        if is_final { ResourceError::give_up(message) } else { ResourceError::retry(message) }
    }

    /// Turns Docker's "no such thing" into `None`. Its message names the thing, which that of a
    /// proxy or another server at the address does not.
    pub(super) fn found<T>(&self, name: &str, result: Result<T, Error>) -> Result<Option<T>, ResourceError> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(Error::DockerResponseServerError { status_code: 404, message })
                if message.contains(name) && !message.contains('<') =>
            {
                Ok(None)
            }
            Err(error) => Err(self.explain(&error)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_or_loopback_binds_a_daemon_to_its_host() {
        let daemon = |url: &str| Daemon::new(Fields { url: url.to_owned(), cert_path: None });
        let read = |url| daemon(url).map(|daemon| (daemon.address, daemon.is_on_this_host)).unwrap();
        assert_eq!(read("unix:///run/d.sock\n"), ("unix:///run/d.sock".to_owned(), true));
        assert_eq!(read("tcp://127.0.0.1"), ("tcp://127.0.0.1:2375".to_owned(), true));
        assert_eq!(read("tcp://Build.test:80/"), ("tcp://build.test:80".to_owned(), false));
        for wrong in ["ssh://build.test", "unix://d.sock", "tcp://me:secret@build.test", "tcp://"] {
            assert!(daemon(wrong).is_err(), "{wrong}");
        }
    }
}
