//! Settings, layered: defaults, the system's file, the user's, `--config`, variables, flags.

mod layer;
mod listing;
mod loader;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use figment::Figment;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use winddown_core::Properties;

pub use loader::Loader;

/// The tables of a file that belong to one program each.
const SECTIONS: [&str; 3] = ["agent", "janitor", "stack"];
const CONNECTIONS: &str = "connections";

/// A program's own table in the configuration.
///
/// Mark it `#[serde(default, deny_unknown_fields)]`. It is read as [`Properties::parse`] reads, so a
/// `Duration` field takes `30s`. Each field also has a variable, `WINDDOWN_<NAME>_<FIELD>`.
pub trait Section: Default + DeserializeOwned + Serialize {
    /// `agent`, `janitor` or `stack`.
    const NAME: &'static str;

    /// The program's name.
    fn program() -> String {
        format!("winddown-{}", Self::NAME)
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogLevel {
    #[serde(alias = "OFF")]
    Off,
    #[serde(alias = "ERROR")]
    Error,
    #[serde(alias = "WARN")]
    Warn,
    #[default]
    #[serde(alias = "INFO")]
    Info,
    #[serde(alias = "DEBUG")]
    Debug,
    #[serde(alias = "TRACE")]
    Trace,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogFormat {
    #[default]
    #[serde(alias = "TEXT")]
    Text,
    #[serde(alias = "JSON")]
    Json,
}

/// The keys at the top of a file, which all programs read.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Shared {
    store: Option<String>,
    host: String,
    state_dir: PathBuf,
    pub(crate) log_level: LogLevel,
    pub(crate) log_format: LogFormat,
}

/// A program's effective configuration. It has no `Debug`, because it holds credentials.
pub struct Config<S> {
    pub(crate) shared: Shared,
    section: S,
    connections: BTreeMap<String, Properties>,
    skipped: Vec<String>,
    layers: Figment,
    /// For each key of the section that is set, the place of its source among all sources.
    ranks: BTreeMap<String, u8>,
}

impl<S> Config<S> {
    /// The program's own settings.
    pub fn section(&self) -> &S {
        &self.section
    }

    /// Whether a key of the section was set by a later source than `other` was. All variables are one source.
    pub fn outranks(&self, key: &str, other: &str) -> bool {
        self.ranks.get(key) > self.ranks.get(other)
    }

    /// The store's URL, if somebody chose one.
    pub fn explicit_store(&self) -> Option<&str> {
        self.shared.store.as_deref()
    }

    /// The store's URL: the chosen one, or else SQLite in the state directory. It may hold a password.
    pub fn store_url(&self) -> String {
        let embedded = || format!("sqlite://{}", self.state_dir().join("store.db").display());
        self.shared.store.clone().unwrap_or_else(embedded)
    }

    /// This host's name among the workers of a store.
    pub fn host(&self) -> &str {
        &self.shared.host
    }

    /// Where the program keeps what outlives it. The path is absolute, and may not exist yet.
    pub fn state_dir(&self) -> &Path {
        &self.shared.state_dir
    }

    /// The `[connections.NAME]` tables. Whoever uses one checks its fields.
    pub fn connections(&self) -> &BTreeMap<String, Properties> {
        &self.connections
    }

    /// The mistakes that [`Loader::load_leniently`] passed over.
    pub fn skipped(&self) -> &[String] {
        &self.skipped
    }

    pub(crate) fn listing(&self) -> listing::Listing {
        listing::Listing::of(&self.layers, &self.store_url())
    }
}
