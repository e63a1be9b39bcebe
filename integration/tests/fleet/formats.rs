//! Stores of format version 1, as its first release left them. They are never made again.
//!
//! Each holds a teardown of `format-1/stack.yaml` whose owner was killed while it removed
//! `ports/1`. It had committed `servers/0`, `servers/1` and `ports/0`.

use std::os::unix::fs::PermissionsExt;

use serde::Deserialize;
use winddown_integration::{Running, Sandbox, unique_name};
use zookeeper_client::{Acls, CreateMode};

use crate::rig::ensemble::{Ensemble, PLAIN};
use crate::rig::operator::STACK;
use crate::rig::postgres::{DIRECT, Database};

#[tokio::test]
async fn a_sqlite_store_is_opened_and_finished() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("store.db", include_bytes!("format-1/sqlite.db"));
    finish(&format!("sqlite://{}", file.display())).await;
}

#[tokio::test]
async fn a_postgres_store_is_opened_and_finished() {
    let database = Database::create().await;
    let restore = format!("SET ROLE ops; {}", include_str!("format-1/postgres.sql"));
    database.admin().await.batch_execute(&restore).await.unwrap();
    finish(&database.url(DIRECT)).await;
}

#[derive(Deserialize)]
struct Znode {
    path: String,
    is_container: bool,
    version: u32,
    hex: String,
}

#[tokio::test]
async fn a_zookeeper_store_is_opened_and_finished() {
    let (ensemble, root) = (Ensemble::shared().await.read().await, unique_name("/test-"));
    let client = ensemble.owner().await;
    for znode in serde_json::from_str::<Vec<Znode>>(include_str!("format-1/zookeeper.json")).unwrap() {
        let (path, data) = (format!("{root}{}", znode.path), hex::decode(znode.hex).unwrap());
        let mode = if znode.is_container { CreateMode::Container } else { CreateMode::Persistent };
        client.create(&path, &data, &mode.with_acls(Acls::anyone_all())).await.unwrap();
        for _ in 0..znode.version {
            client.set_data(&path, &data, None).await.unwrap();
        }
    }
    finish(&format!("zk://{}{root}", ensemble.addresses(PLAIN).join(","))).await;
}

async fn finish(store: &str) {
    let sandbox = Sandbox::new();
    sandbox.configure(&format!("host = \"fixture\"\nstore = {store:?}\n"));
    let status = sandbox.run(STACK, &["status", "fixture", "--json"]).await.json();
    assert_eq!((status["state"].as_str(), status["counts"]["gone"].as_u64()), (Some("running"), Some(3)), "{status}");

    let log = sandbox.path("removed");
    let remove = sandbox.write("bin/remove", format!("#!/bin/sh\necho \"$1\" >> {log:?}\n"));
    std::fs::set_permissions(remove, PermissionsExt::from_mode(0o755)).unwrap();
    let mut worker = sandbox.command(STACK, &["worker", "--allow", "none,command"]);
    let _worker = Running::start(worker.env("PATH", sandbox.path("bin")));

    let report = sandbox.run(STACK, &["wait", "fixture", "--json"]).await.success().json();
    assert_eq!((&report["id"], report["state"].as_str()), (&status["id"], Some("complete")));
    assert_eq!([&report["counts"]["gone"], &report["counts"]["retained"]], [6, 1]);
    assert_eq!(std::fs::read_to_string(log).unwrap(), "ports/1\nnetwork\n");
}
