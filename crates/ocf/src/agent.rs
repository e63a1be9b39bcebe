//! An agent's name, and where that puts its file.

use std::path::{Path, PathBuf};

/// The provider of the stock agents, and of any that is named without one.
pub(crate) const STOCK: &str = "heartbeat";
/// The provider of the shims.
pub(crate) const OURS: &str = "winddown";

/// `$OCF_ROOT`, or where distributions put the agents.
pub(crate) fn default_root() -> PathBuf {
    std::env::var_os("OCF_ROOT").filter(|root| !root.is_empty()).map_or_else(|| "/usr/lib/ocf".into(), PathBuf::from)
}

/// Whether `name` can be a file's name without hiding it or leaving its directory.
pub(crate) fn is_plain_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "_-.+@".contains(c);
    !name.is_empty() && name.len() <= 200 && !name.starts_with(['.', '-']) && name.chars().all(is_plain)
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) struct Agent {
    pub(crate) provider: String,
    pub(crate) name: String,
}

impl Agent {
    /// Reads `pgsql`, `heartbeat:pgsql` or `ocf:heartbeat:pgsql`. The error is a message for a person.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let (provider, name) = match text.trim().split(':').collect::<Vec<_>>()[..] {
            [name] => (STOCK, name),
            [provider, name] | ["ocf", provider, name] => (provider, name),
            _ => ("", ""),
        };
        if !is_plain_name(provider) || !is_plain_name(name) {
            return Err(format!("`{text}` is not an agent's name; write it like pgsql or pacemaker:Dummy"));
        }
        Ok(Self { provider: provider.to_owned(), name: name.to_owned() })
    }

    /// As [`Agent::parse`], for an agent that is to be wrapped.
    pub(crate) fn parse_inner(text: &str) -> Result<Self, String> {
        let agent = Self::parse(text)?;
        if agent.provider == OURS {
            return Err(format!("`{text}` is a shim; name the agent that it wraps"));
        }
        Ok(agent)
    }

    pub(crate) fn path(&self, root: &Path) -> PathBuf {
        root.join("resource.d").join(&self.provider).join(&self.name)
    }

    /// Another provider's `redis` has other parameters, so it must not get the stock agent's profile.
    pub(crate) fn profile_name(&self) -> String {
        if self.provider == STOCK { self.name.clone() } else { format!("{}.{}", self.provider, self.name) }
    }
}

impl std::fmt::Display for Agent {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}:{}", self.provider, self.name)
    }
}
