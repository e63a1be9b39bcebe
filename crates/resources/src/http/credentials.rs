//! The `Authorization` header of a connection, and its renewal.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use winddown_core::ResourceError;

/// Every request of the connection waits for the command, so a hung one must be cut short.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

/// Where a secret comes from.
pub(super) enum Source {
    Fixed(String),
    File(PathBuf),
    Command { program: String, arguments: Vec<String> },
}

/// A secret that all requests of one connection share.
pub(super) struct Credentials {
    scheme: &'static str,
    source: Source,
    current: Mutex<Option<Arc<str>>>,
}

impl Credentials {
    pub(super) fn new(scheme: &'static str, source: Source) -> Self {
        Self { scheme, source, current: Mutex::default() }
    }

    pub(super) fn scheme(&self) -> &str {
        self.scheme
    }

    pub(super) fn is_renewable(&self) -> bool {
        !matches!(self.source, Source::Fixed(_))
    }

    /// The secret to send, fetched again if it is still the `rejected` one. Of many requests that
    /// were rejected together, only the first fetches.
    pub(super) async fn secret(&self, rejected: Option<&Arc<str>>) -> Result<Arc<str>, ResourceError> {
        let mut current = self.current.lock().await;
        current.take_if(|secret| rejected.is_some_and(|rejected| Arc::ptr_eq(secret, rejected)));
        if let Some(secret) = &*current {
            return Ok(secret.clone());
        }
        let fetched = self.fetch().await?;
        let secret = fetched.trim_start_matches('\u{feff}').trim();
        if secret.is_empty() || secret.contains(char::is_control) {
            // A file that is being rewritten is empty for a moment.
            return Err(ResourceError::retry("the connection's token is empty or longer than one line"));
        }
        Ok(current.insert(secret.into()).clone())
    }

    async fn fetch(&self) -> Result<String, ResourceError> {
        match &self.source {
            Source::Fixed(secret) => Ok(secret.clone()),
            Source::File(file) => tokio::fs::read_to_string(file)
                .await
                .map_err(|error| ResourceError::retry(format!("cannot read token_file {}: {error}", file.display()))),
            Source::Command { program, arguments } => run(program, arguments).await,
        }
    }
}

/// Neither of the command's outputs reaches a message, as either may hold the token.
async fn run(program: &str, arguments: &[String]) -> Result<String, ResourceError> {
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(COMMAND_TIMEOUT, command.output())
        .await
        .map_err(|_| ResourceError::retry(format!("token_command {program} did not finish in time")))?
        .map_err(|error| ResourceError::give_up(format!("cannot run token_command {program}: {error}")))?;
    if !output.status.success() {
        return Err(ResourceError::retry(format!("token_command {program} failed with {}", output.status)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
