//! One stack across two hosts, which are containers.

use serde_json::json;
use winddown_integration::{Container, eventually};

use crate::rig::operator::{LONG_TTL, Operator, STACK};
use crate::rig::{Store, network, on_both_stores};

on_both_stores!(a_stack_goes_in_order_across_hosts_and_waits_for_one_that_is_away);

async fn a_stack_goes_in_order_across_hosts_and_waits_for_one_that_is_away(store: Store) {
    let operator = Operator::new(&store.url());
    let (web, db) = tokio::join!(host("web", &store), host("db", &store));
    db.signal("TERM").await;
    assert_eq!(db.wait().await, 0);

    let path =
        |host, path, depends_on: &[&str]| json!({"type": "path", "host": host, "path": path, "depends_on": depends_on});
    let resources = json!({
        "cache": path("web", "/srv/cache", &["data"]),
        "data": path("db", "/srv/data", &["keys"]),
        "keys": path("web", "/srv/keys", &[]),
    });
    let submitted = operator.detach(&json!({"name": "shop", "resources": resources})).await;
    assert!(submitted.stderr.contains("no live worker on the host `db`"), "{submitted}");

    let is_waiting = || async {
        let status = operator.run(&["status", "shop", "--json"]).await.json();
        assert_eq!(status["state"], "running", "{status}");
        status["counts"]["gone"] == 1
    };
    eventually("the first resource to go", is_waiting).await;
    let explained = operator.run(&["explain", "shop"]).await;
    assert!(explained.stdout.contains("no live worker on the host `db`"), "{explained}");
    assert_eq!(left_on(&web).await, "data keys");

    db.restart().await;
    assert_eq!(operator.completed("shop").await, 3);
    assert_eq!(left_on(&web).await, "data");
    assert_eq!(left_on(&db).await, "cache keys");
}

/// Both hosts have all the paths, so a delete on the wrong one would show.
async fn host(name: &str, store: &Store) -> Container {
    let configuration =
        format!("store = {:?}\n[stack]\nallow = [\"path\"]\npath_roots = [\"/srv\"]\n", store.inner_url());
    let mut container = Container::of("services").network(network().await).with_binaries().hostname(name);
    for directory in ["cache", "data", "keys"] {
        container = container.file(&format!("/srv/{directory}/file"), "contents");
    }
    let container = container.file("/etc/winddown/config.toml", configuration);
    let container = container.command(&[STACK, "worker", "--session-ttl", LONG_TTL]).start().await;
    container.wait_for_log("worker ready").await;
    container
}

async fn left_on(host: &Container) -> String {
    host.sh("cd /srv && echo *").await
}
