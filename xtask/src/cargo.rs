//! Calling cargo from under `cargo run`.

use std::path::PathBuf;
use std::process::Command;

use xtask::Result;
use xtask::shell::{root, run};

/// A cargo subcommand on the whole workspace, so that every call has the same features and shares one build.
pub(crate) fn cargo(subcommand: &str) -> Command {
    let mut command = cargo_alone(subcommand);
    command.arg("--workspace");
    command
}

/// A cargo subcommand for which the caller names a package.
pub(crate) fn cargo_alone(subcommand: &str) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(root()).arg(subcommand);
    // These describe xtask itself, and a build script that watches them would run again.
    let is_ours = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_ours)) {
        command.env_remove(name);
    }
    command
}

#[derive(Clone, Copy)]
pub(crate) enum Profile {
    Dev,
    Release,
}

impl Profile {
    /// Builds these targets, and returns the directory of the programs.
    pub(crate) fn build(self, targets: &[&str]) -> Result<PathBuf> {
        let (name, directory) = match self {
            Self::Dev => ("dev", "debug"),
            Self::Release => ("release", "release"),
        };
        run(cargo("build").args(["--profile", name]).args(targets))?;
        Ok(target_directory()?.join(directory))
    }
}

/// Wherever cargo is configured to build, this program is two levels below.
pub(crate) fn target_directory() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.ancestors().nth(2).ok_or("xtask is not in a target directory")?.to_owned())
}
