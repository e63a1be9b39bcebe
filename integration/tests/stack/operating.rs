//! `explain`, `abandon`, `retry`, `cancel`, `wait` and `status`.

use serde_json::json;
use winddown_integration::{Reply, eventually};

use crate::failures::branches;
use crate::{STACK, Site, outcome};

async fn until_explained(site: &Site, words: &str) {
    eventually(words, || async { site.run(&["explain", "branches"]).await.stdout.contains(words) }).await;
}

/// kubernetes 60807, and Sahara's force-delete
#[tokio::test]
async fn explain_names_what_never_goes_and_abandon_lets_the_rest_finish() {
    let site = branches("10m");
    site.api.script("DELETE", "/stuck", [Reply::status(202).for_ever()]);
    let mut delete = site.start_delete();
    until_explained(&site, "stuck was accepted for deletion, and is still there").await;
    assert!(site.api.exists("/base"));
    assert!(site.run(&["abandon", "branches", "stcuk"]).await.exits(2).stderr.contains("did you mean `stuck`?"));
    site.run(&["abandon", "branches", "stuck"]).await.success();
    let report = delete.wait().await.exits(1).json();
    assert_eq!((outcome(&report).as_str(), &report["abandoned"]), ("complete abandoned=1 gone=22", &json!(["stuck"])));
    assert_eq!(site.api.remaining(), ["/stuck"]);
    site.run(&["wait", "branches"]).await.exits(1);
}

#[tokio::test]
async fn abandoning_a_failed_resource_finishes_the_teardown() {
    let site = branches("10m");
    site.api.script("DELETE", "/stuck", [Reply::status(403).for_ever()]);
    site.delete().await.exits(1);
    assert_eq!(
        outcome(&site.run(&["abandon", "branches", "stuck", "--json"]).await.success().json()),
        "complete abandoned=1 gone=22"
    );
    assert_eq!(site.api.remaining(), ["/stuck"]);
}

#[tokio::test]
async fn a_failed_teardown_goes_on_with_retry_or_with_the_same_delete() {
    let site = branches("10m");
    site.api.script("DELETE", "/stuck", [Reply::status(403), Reply::status(403)]);
    let id = site.delete().await.exits(1).json()["id"].as_str().unwrap().to_owned();
    let resumed = site.delete().await.exits(1);
    assert!(
        resumed.stderr.contains(&format!("Resuming teardown {id}")) && resumed.stderr.contains("21 of 23"),
        "{resumed}"
    );
    assert_eq!(outcome(&site.run(&["retry", &id, "--json"]).await.success().json()), "complete gone=23");
    assert_eq!(site.api.deletes().len(), 25);
    site.run(&["retry", &id]).await.exits(2);
}

#[tokio::test]
async fn cancel_ends_a_teardown_and_its_waiters_and_the_same_delete_resumes_it() {
    let site = branches("10m");
    site.api.script("DELETE", "/stuck", [Reply::status(409).body("held by a finalizer").for_ever()]);
    let mut delete = site.start_delete();
    until_explained(&site, "held by a finalizer").await;
    let mut waiter = site.sandbox.spawn(STACK, &["wait", "branches", "--json"]);
    site.run(&["cancel", "branches"]).await.success();
    let cancelled = delete.wait().await.exits(1).json();
    assert_eq!((&cancelled["state"], waiter.wait().await.exits(1).json()), (&json!("cancelled"), cancelled.clone()));
    assert!(site.api.exists("/base"));

    site.api.script("DELETE", "/stuck", []);
    assert_eq!(site.delete().await.success().json()["id"], cancelled["id"]);
    let listed = site.run(&["status", "--json"]).await.success().json();
    assert_eq!((&listed["teardowns"][0]["state"], &listed["teardowns"][1]), (&json!("complete"), &json!(null)));
}

#[tokio::test]
async fn a_host_with_no_worker_waits_says_so_and_can_be_abandoned() {
    let site = branches("10m");
    let far = "far: {type: path, path: /srv/winddown-test/far, host: elsewhere, depends_on: base}";
    site.write("stack.yaml", &format!("name: branches\nresources: {{{far}, base: {{type: http, url: API/base}}}}"));
    let mut delete = site.start_delete();
    until_explained(&site, "no live worker on the host `elsewhere`").await;
    assert!(site.api.exists("/base"));
    site.run(&["abandon", "branches", "far"]).await.success();
    assert_eq!(outcome(&delete.wait().await.exits(1).json()), "complete abandoned=1 gone=1");
}

#[tokio::test]
async fn a_worker_runs_only_the_types_that_it_allows() {
    let site = branches("10m");
    site.sandbox.configure(&format!("store = 'sqlite://{}'", site.sandbox.path("shared.db").display()));
    site.sandbox.write("scratch/file", "");
    site.write("stack.yaml", "name: branches\nresources: {scratch: {type: path, path: scratch}}");
    let mut default = site.sandbox.spawn(STACK, &["worker"]);
    default.wait_for_stderr("worker ready").await;
    assert!(site.run(&["delete", "stack.yaml", "--yes", "--detach"]).await.success().stderr.contains("no live worker"));
    until_explained(&site, "allows path").await;
    let _able = site.sandbox.spawn(STACK, &["worker", "--allow", "path"]);
    site.run(&["wait", "branches"]).await.success();
    assert!(!site.sandbox.path("scratch").exists());
}
