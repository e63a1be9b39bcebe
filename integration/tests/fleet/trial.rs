//! `config/compose.yaml`, with the tests' own image in place of those from a registry.

use serde_json::json;
use tokio::process::Command;
use winddown_integration::{Finished, binary, eventually, free_port, image, owner_label, unique_name, workspace_root};

use crate::rig::PASSWORD;
use crate::rig::operator::{Operator, STACK, trivial_stack};

#[tokio::test(flavor = "multi_thread")]
async fn the_compose_file_brings_up_a_store_and_three_workers() {
    let (port, project) = (free_port().to_string(), unique_name("winddown-"));
    let operator = Operator::new(&format!("postgres://postgres:{PASSWORD}@127.0.0.1:{port}/postgres"));
    let (image, labels) = (image("services"), [owner_label()]);
    let postgres = ["/usr/lib/postgresql/15/bin/postgres", "-D", "/pgdata", "-h", "*", "-F"];
    let stand_ins = json!({
        "services": {
            "store": {"image": image, "labels": labels, "user": "postgres", "command": postgres},
            "worker": {"image": image, "labels": labels},
        },
        "networks": {"default": {"labels": labels}},
        "volumes": {"store": {"labels": labels}},
    });
    let stand_ins = operator.sandbox.write("stand-ins.yaml", stand_ins.to_string());
    let compose = async |arguments: &[&str]| {
        let mut command = Command::new("docker-compose");
        command
            .args(["-p", &project, "-f"])
            .arg(workspace_root().join("config/compose.yaml"))
            .arg("-f")
            .arg(&stand_ins);
        command.env("PGPASSWORD", PASSWORD).env("STORE_PORT", &port).env("STACK_PROGRAM", binary(STACK));
        Finished::of(command.args(arguments)).await.success()
    };

    compose(&["up", "--detach"]).await;
    let are_ready = || async { compose(&["logs", "worker"]).await.stdout.matches("worker ready").count() >= 3 };
    eventually("three workers", are_ready).await;
    operator.detach(&trivial_stack("trial")).await;
    assert_eq!(operator.completed("trial").await, 1);
    compose(&["down", "--volumes", "--timeout", "0"]).await;
}
