//! What goes, what stays, and in which order.

use std::time::Duration;

use winddown_integration::{Api, Running, eventually};

use crate::{Site, outcome};

const CLUSTER: &str = "
name: cluster
resources:
  bastion: { type: http, url: API/bastion }
  nodes:
    count: 40
    depends_on: [bastion]
    file: node.yaml
  balancer: { type: http, url: API/balancer, depends_on: nodes }
";
const NODE: &str = "
resources:
  port: { type: http, url: 'API/ports/%index%' }
  cleanup: { type: http, url: 'API/deployments/%index%', depends_on: [port] }
";

fn cluster() -> Site {
    let site = Site::new(Api::builder().latency(Duration::from_millis(2)).start(), CLUSTER);
    site.write("node.yaml", NODE);
    site.api.add((0..40).flat_map(member).chain(["/bastion".into(), "/balancer".into()]));
    site
}

fn member(index: usize) -> [String; 2] {
    [format!("/deployments/{index}"), format!("/ports/{index}")]
}

#[track_caller]
fn assert_in_order(site: &Site, paths: &[&str]) {
    let deletes = site.api.deletes();
    let delete = |path| deletes.iter().find(|request| request.path == path).unwrap();
    for [first, second] in paths.array_windows() {
        assert!(delete(*first).ended.unwrap() <= delete(*second).started, "{second} did not wait for {first}");
    }
}

#[tokio::test]
async fn nested_stacks_go_in_dependency_order() {
    let site = cluster();
    assert_eq!(outcome(&site.delete().await.success().json()), "complete gone=82");
    for [deployment, port] in (0..40).map(member) {
        assert_in_order(&site, &["/balancer", &deployment, &port, "/bastion"]);
    }
}

#[tokio::test]
async fn a_shrink_removes_members_5_to_39_in_order_and_nothing_else() {
    let site = cluster();
    let report = site.run(&["shrink", "stack.yaml", "nodes", "--to", "5", "--yes", "--json"]).await.success().json();
    assert_eq!(outcome(&report), "complete gone=70");
    for [deployment, port] in (5..40).map(member) {
        assert_in_order(&site, &[&deployment, &port]);
    }
    assert_eq!(site.api.history().iter().filter(|request| site.api.exists(&request.path)).count(), 0);
    assert_eq!(site.api.remaining().len(), 12);

    site.run(&["shrink", "stack.yaml", "nodes", "--remove", "1,3", "--yes"]).await.success();
    assert!(site.api.exists("/ports/2") && !site.api.exists("/ports/3") && site.api.remaining().len() == 8);
}

#[tokio::test]
async fn a_delete_queues_behind_a_shrink_of_the_same_stack() {
    let site = cluster();
    site.api.hold_deletes_after(0);
    let mut shrink = site.sandbox.spawn(crate::STACK, &["shrink", "stack.yaml", "nodes", "--to", "39", "--yes"]);
    site.api.wait_for_deletes(1).await;
    let mut delete = site.start_delete();
    delete.wait_for_stderr("queued behind").await;
    assert_eq!(site.deleted_paths(), ["/deployments/39"]);
    site.api.release();
    shrink.wait().await.success();
    assert_eq!(outcome(&delete.wait().await.success().json()), "complete already_absent=2 gone=82");
}

#[tokio::test]
async fn a_delete_does_not_wait_for_ever_behind_a_shrink_that_nobody_runs() {
    let site = cluster();
    site.api.hold_deletes_after(0);
    let mut shrink = site.sandbox.spawn(crate::STACK, &["shrink", "stack.yaml", "nodes", "--to", "39", "--yes"]);
    site.api.wait_for_deletes(1).await;
    shrink.kill().await;
    site.api.release();
    assert!(site.delete().await.exits(2).stderr.contains("which nobody is running"));
    site.run(&["delete", "stack.yaml", "--yes", "--restart"]).await.success();
    assert_eq!(site.api.remaining(), [""; 0]);
}

const MACHINE: &str = "
name: machine
resources:
  app: { type: process, pidfile: app.pid, ladder: TERM/200ms/KILL/20s, depends_on: [scratch] }
  scratch: { type: path, path: scratch }
  dns: { type: command, delete: [touch, 'two words; $HOME'] }
  backups: { type: path, path: backups, deletion_policy: retain, depends_on: disk }
  disk: { type: path, path: disk }
  marker: { type: none }
";

/// terraform 3874: one protected resource must not stop the rest.
#[tokio::test]
async fn all_that_can_go_goes_and_a_retained_resource_keeps_what_it_needs() {
    let site = Site::new(Api::start(), MACHINE);
    for file in ["scratch/a/b", "backups/1", "disk/1"] {
        site.sandbox.write(file, "");
    }
    let mut command = tokio::process::Command::new("sh");
    command
        .args(["-c", "trap '' TERM; echo $$ > new.pid; mv new.pid app.pid; exec sleep 600"])
        .current_dir(site.sandbox.path(""));
    let mut app = Running::start(&mut command);
    eventually("the pidfile", || async { site.sandbox.path("app.pid").exists() }).await;

    assert_eq!(outcome(&site.delete().await.success().json()), "complete gone=4 retained=2 unverified=1");
    assert_eq!(app.wait().await.code, 128 + 9);
    let exists = ["scratch", "backups/1", "disk/1", "two words; $HOME"].map(|path| site.sandbox.path(path).exists());
    assert_eq!(exists, [false, true, true, true]);
}

#[tokio::test]
async fn what_takes_a_name_while_the_teardown_runs_is_left_alone_and_named() {
    let paths = "old: {type: path, path: old}, new: {type: path, path: new}";
    let site = Site::new(
        Api::start(),
        &format!("resources: {{gate: {{type: http, url: API/gate, depends_on: [old, new]}}, {paths}}}"),
    );
    site.api.add(["/gate"]);
    site.api.hold_deletes_after(0);
    site.sandbox.write("old/file", "");
    let mut delete = site.start_delete();
    site.api.wait_for_deletes(1).await;
    std::fs::rename(site.sandbox.path("old"), site.sandbox.path("moved")).unwrap();
    site.sandbox.write("old/file", "");
    site.sandbox.write("new/file", "");
    site.api.release();
    assert_eq!(delete.wait().await.success().json()["newcomers"], serde_json::json!(["new", "old"]));
    assert!(site.sandbox.path("old/file").exists() && site.sandbox.path("new/file").exists());
}
