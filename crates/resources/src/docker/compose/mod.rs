//! Reads a Compose project from its daemon into a stack file.

mod file;
mod project;
mod stack;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Duration;

use self::file::Declared;
use self::project::Project;
use super::daemon::Daemons;
use crate::Settings;

/// An import only lists things, so a daemon that takes this long is not going to answer.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Which Compose project to import, and how.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ComposeImport {
    /// The project's name, as in the label `com.docker.compose.project`.
    pub project: String,
    /// Compose files that say which service needs which, and what is external.
    pub files: Vec<PathBuf>,
    /// Whether volumes are deleted too. Otherwise they are retained.
    pub delete_volumes: bool,
    /// The named connection to the daemon, in place of `DOCKER_HOST`.
    pub connection: Option<String>,
}

/// The result of an import.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ImportedStack {
    /// The stack file, in YAML.
    pub text: String,
    /// What was left out or could not be ordered, for a person.
    pub warnings: Vec<String>,
}

/// Why a project could not be imported.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ComposeError {
    /// The project's name, a Compose file or the daemon's address is wrong.
    #[error("{0}")]
    Input(String),
    /// The daemon could not be reached, or refused.
    #[error("{0}")]
    Daemon(String),
}

impl ComposeImport {
    /// An import of `project` from its labels alone, with its volumes retained.
    pub fn new(project: impl Into<String>) -> Self {
        Self { project: project.into(), files: Vec::new(), delete_volumes: false, connection: None }
    }

    /// Reads the project as it is now. It changes nothing.
    pub async fn run(&self, settings: &Settings) -> Result<ImportedStack, ComposeError> {
        let declared = if self.files.is_empty() { None } else { Some(Declared::read(&self.files).await?) };
        let daemon = Daemons::new(settings).get(self.connection.as_deref());
        let daemon = daemon.map_err(|error| ComposeError::Input(error.to_string()))?;
        let project = tokio::time::timeout(TIMEOUT, Project::read(&daemon, self.project.trim()))
            .await
            .map_err(|_| ComposeError::Daemon(format!("Docker at {} did not answer in time", daemon.address())))??;
        stack::write(self, project, declared.as_ref())
    }
}
