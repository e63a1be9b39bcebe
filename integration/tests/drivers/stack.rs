//! Runs `winddown-stack delete` on a few resources.

use serde_json::{Value, json};
use tokio::process::Command;
use winddown_integration::{Api, Finished, Running, Sandbox};

/// The program, which sees the same Docker daemon as the tests.
pub(crate) fn command(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let mut command = sandbox.command("winddown-stack", arguments);
    command.envs(std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("DOCKER_")));
    command
}

/// Writes a stack file of its own name, and gives the command that deletes it.
pub(crate) fn delete_command(sandbox: &Sandbox, resources: &Value) -> Command {
    let name = winddown_integration::unique_name("stack-");
    let file = format!("{name}.json");
    sandbox.write(&file, json!({ "name": name, "resources": resources }).to_string());
    command(sandbox, &["delete", &file, "--yes", "--json"])
}

pub(crate) async fn delete(sandbox: &Sandbox, resources: Value) -> Finished {
    Finished::of(&mut delete_command(sandbox, &resources)).await
}

/// Submits a teardown, and runs `meanwhile` after its pins are taken and before anything is touched.
pub(crate) async fn delete_after(sandbox: &Sandbox, mut resources: Value, meanwhile: impl Future) -> Finished {
    let gate = Api::start();
    gate.add(["/gate"]);
    gate.hold_deletes_after(0);
    let held: Vec<_> = resources.as_object().unwrap().keys().cloned().collect();
    resources["gate"] = json!({ "type": "http", "url": gate.url("/gate"), "depends_on": held });
    let mut teardown = Running::start(&mut delete_command(sandbox, &resources));
    tokio::select! {
        () = gate.wait_for_deletes(1) => {}
        ended = teardown.wait() => panic!("the teardown ended before its gate: {ended}"),
    }
    meanwhile.await;
    gate.release();
    teardown.wait().await
}

#[track_caller]
pub(crate) fn count(finished: &Finished, outcome: &str) -> u64 {
    finished.json()["counts"][outcome].as_u64().unwrap()
}

#[track_caller]
pub(crate) fn assert_says(finished: &Finished, text: &str) {
    assert!(finished.stdout.contains(text) || finished.stderr.contains(text), "no `{text}` in {finished}");
}

/// The resources whose names the report says were taken by something new, sorted.
#[track_caller]
pub(crate) fn newcomers(finished: &Finished) -> Vec<String> {
    let mut names: Vec<String> = serde_json::from_value(finished.json()["newcomers"].take()).unwrap();
    names.sort();
    names
}
