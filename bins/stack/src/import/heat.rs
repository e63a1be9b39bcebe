//! `import heat`.

use winddown_app::Failure;
use winddown_resources::Settings;

#[derive(clap::Args)]
pub(crate) struct Args {}

/// Gives the stack file's text.
pub(super) async fn run(_: Args, _: &Settings) -> Result<String, Failure> {
    Err(Failure::usage("this build cannot import from heat"))
}
