//! The `[agent]` table of the configuration.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use winddown_app::Section;
use winddown_ocf::Profiles;

pub(crate) type Config = winddown_app::Config<Settings>;

#[derive(Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    profile_dir: PathBuf,
}

impl Default for Settings {
    fn default() -> Self {
        Self { profile_dir: Profiles::DEFAULT_DIRECTORY.into() }
    }
}

impl Section for Settings {
    const NAME: &'static str = "agent";
}

pub(crate) fn profiles(config: &Config) -> Profiles {
    Profiles::in_directory(&config.section().profile_dir)
}

pub(crate) fn state_directory(config: &Config) -> PathBuf {
    config.state_dir().join("agent")
}
