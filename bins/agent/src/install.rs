//! `install` and `uninstall`.

use serde_json::json;
use winddown_app::{Failure, note, print, print_json};
use winddown_ocf::{InstallError, Provider};

use crate::cli::Shims;

pub(crate) fn install(arguments: Shims) -> Result<(), Failure> {
    let program =
        std::env::current_exe().map_err(|error| Failure::failed(format!("cannot find this program: {error}")))?;
    let installed = Provider::new(arguments.ocf_root).install(&arguments.agents, &program).map_err(failure)?;
    if let Some(copy) = &installed.program_copy {
        note(format_args!(
            "Pacemaker's own user cannot run {}, so the shims use a copy, {}. Install again after an upgrade.",
            program.display(),
            copy.display()
        ));
    }
    if arguments.json {
        let shims: Vec<_> = installed.shims.iter().map(|(shim, agent)| json!({"shim": shim, "wraps": agent})).collect();
        return print_json(&json!({"installed": shims}));
    }
    installed.shims.iter().try_for_each(|(shim, agent)| print(format_args!("{shim} wraps {agent}")))
}

pub(crate) fn uninstall(arguments: Shims) -> Result<(), Failure> {
    let removed = Provider::new(arguments.ocf_root).uninstall(&arguments.agents).map_err(failure)?;
    if removed.is_empty() {
        note("There was no such shim to remove.");
    }
    if arguments.json {
        return print_json(&json!({"removed": removed}));
    }
    removed.iter().try_for_each(|shim| print(format_args!("removed {shim}")))
}

fn failure(error: InstallError) -> Failure {
    if matches!(error, InstallError::Refused(_)) { Failure::usage(error) } else { Failure::failed(error) }
}
