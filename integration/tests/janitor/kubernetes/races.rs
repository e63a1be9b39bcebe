//! JobManagers that start and janitors that die, at each step of a removal.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::StreamExt;
use serde_json::{Value, json};
use winddown_integration::Running;

use super::support::{Contents, LEASE, Site, WRITE};
use crate::support::gate::Gate;
use crate::support::{clusters_in, pointer_in};

const RETIRE: [&str; 2] = ["--retire", "session-a"];

/// Starts a sweep, and waits until its write number `step` is about to reach the server.
pub(super) async fn held_at_write(site: &Site<'_>, step: usize, flags: &[&str]) -> (Running, Arc<Gate>) {
    let gate = Gate::new(step, |opcode| opcode == WRITE);
    site.guard(&gate).await;
    let mut sweep = site.start_sweep(flags);
    tokio::select! {
        () = gate.holding() => {}
        ended = sweep.wait() => panic!("there is no write {step}: {ended}"),
    }
    (sweep, gate)
}

fn data(contents: &Contents) -> Vec<&Value> {
    contents.maps.values().map(|map| &map["data"]).collect()
}

#[tokio::test]
async fn a_jobmanager_that_takes_its_lease_before_the_janitor_loses_nothing() {
    for (capture, map, step) in [
        ("2.3.0-stopped", "session-a-cluster-config-map", 0),
        ("1.20.5-killed", "session-a-cluster-config-map", 0),
        ("1.14.6-killed", "session-a-dispatcher-leader", 3),
    ] {
        let site = Site::with(&[capture]).await;
        let (mut before, (mut sweep, gate)) = (site.contents().await, held_at_write(&site, step, &RETIRE).await);
        site.write_lease(map, Some("a-jobmanager"), SystemTime::now() + Duration::from_secs(3600)).await;
        gate.decide(true);

        let report = sweep.wait().await.exits(1).json();
        assert_eq!((clusters_in(&report, "spared"), &report["backup"]), (vec!["session-a"], &Value::Null), "{capture}");
        let after = site.contents().await;
        before.maps.get_mut(map).unwrap()["annotations"] = after.maps[map]["annotations"].clone();
        assert_eq!(after, before, "{capture}: the other leases are handed back");
    }
}

#[tokio::test]
async fn a_former_leaders_write_stops_the_removal_and_all_that_had_gone_comes_back() {
    let site = Site::with(&["1.20.5-killed"]).await;
    let (_, job) = site.contents().await.maps.pop_first().unwrap();
    let first = format!("session-a-{:032x}-config-map", 1);
    site.server.create(&site.maps_path(), &json!({"metadata": {"name": first, "labels": job["labels"]}})).await;
    let (before, (mut sweep, gate)) = (site.contents().await, held_at_write(&site, 2, &RETIRE).await);
    assert!(!site.contents().await.maps.contains_key(&first));
    let second = before.maps.keys().nth(1).unwrap();
    site.patch(second, json!({"data": {"counter": "5"}})).await;
    gate.decide(true);

    assert_eq!(clusters_in(&sweep.wait().await.exits(1).json(), "spared"), ["session-a"]);
    site.patch(second, json!({"data": {"counter": job["data"]["counter"]}})).await;
    assert_eq!(site.contents().await, before);
}

#[tokio::test]
async fn a_job_without_its_clusters_config_map_goes_only_under_a_lease_and_a_lost_request_is_sent_again() {
    let site = Site::with(&["1.20.5-app-graph-deleted"]).await;
    site.delete("app-a-cluster-config-map").await;
    let (before, (mut sweep, gate)) =
        (site.contents().await, held_at_write(&site, 1, &["--retire", "app-a", "--exclusive-storage"]).await);
    let held = site.contents().await;
    let lease: Value =
        serde_json::from_str(held.maps["app-a-cluster-config-map"]["annotations"][LEASE].as_str().unwrap()).unwrap();
    assert!(
        lease["holderIdentity"].as_str().unwrap().starts_with("winddown-janitor") && data(&held)[0] == data(&before)[0]
    );
    gate.decide(false);

    let report = sweep.wait().await.success().json();
    assert_eq!(site.contents().await.names(), [""; 0]);
    site.restore(&report, &[]).await.success();
    assert_eq!(site.contents().await, before);
}

/// Flink must find all of a job's state, or nothing that would start it.
fn assert_not_in_between(site: &Site<'_>, before: &Contents, now: &Contents, step: usize) {
    let values = || data(now).into_iter().filter_map(Value::as_object).flatten();
    for uri in values().filter_map(|(_, value)| pointer_in(&STANDARD.decode(value.as_str()?).ok()?)) {
        assert!(now.files.contains_key(&uri[site.storage.len() + 1..]), "after step {step}, {uri} is missing");
    }
    if values().any(|(key, _)| key.starts_with("jobGraph") || key.starts_with("executionPlan")) {
        assert_eq!((data(now), &now.files), (data(before), &before.files), "after step {step}");
    }
}

#[tokio::test]
async fn after_kill_9_at_any_step_flink_finds_all_or_nothing_and_the_next_run_finishes() {
    let cases: [(&str, &[&str]); 3] =
        [("1.14.6-killed", &RETIRE), ("1.20.5-killed-default-directory", &["--retire", "one"]), ("1.20.5-dirty", &[])];
    for (capture, flags) in cases {
        let start = async |step| {
            let (site, gate) = (Site::with(&[capture]).await, Gate::new(step, |_| true));
            site.guard(&gate).await;
            (site.contents().await, site.start_sweep(flags), site, gate)
        };
        let (before, mut whole, _site, gate) = start(usize::MAX).await;
        whole.wait().await.success();
        // The listing comes first, and a rehearsal and a look for each ConfigMap. Then come at most two
        // writes for each, and looks that follow the last.
        let first = 2 * before.maps.len() + 1;
        let steps = first..gate.seen().min(first + 2 * before.maps.len() + 1);
        assert!(steps.len() >= 5, "{steps:?}");

        let kill_at = async |step| {
            let (before, mut sweep, site, gate) = start(step).await;
            gate.holding().await;
            sweep.kill().await;
            gate.decide(false);
            assert_not_in_between(&site, &before, &site.contents().await, step);

            site.sweep(flags).await;
            assert_eq!(site.contents().await.names(), [""; 0], "{capture}, after step {step}");
        };
        futures::stream::iter(steps).for_each_concurrent(4, kill_at).await;
    }
}

/// Leaves things as a retirement would that is killed after its last ConfigMap has gone.
async fn die_before_the_files(site: &Site<'_>) {
    let (mut sweep, gate) = held_at_write(site, 2, &RETIRE).await;
    sweep.kill().await;
    gate.decide(false);
    site.delete("session-a-cluster-config-map").await;
}

fn only_backup(site: &Site<'_>) -> PathBuf {
    std::fs::read_dir(site.sandbox.path(".state/winddown/backups")).unwrap().next().unwrap().unwrap().path()
}

#[tokio::test]
async fn what_was_restored_to_another_namespace_is_no_leftover() {
    let site = Site::with(&["1.20.5-killed"]).await;
    let (before, other) = (site.contents().await, site.neighbour().await);
    die_before_the_files(&site).await;
    site.restore(&json!({"backup": only_backup(&site)}), &["--kubernetes", &other.namespace]).await.success();
    site.sweep(&[]).await;
    assert_eq!(other.contents().await.names(), before.names());
}

#[tokio::test]
async fn what_a_killed_restore_has_put_back_keeps_its_files() {
    let site = Site::with(&["1.20.5-killed"]).await;
    let (before, other) = (site.contents().await, site.neighbour().await);
    die_before_the_files(&site).await;
    let (backup, gate) = (only_backup(&site), Gate::new(1, |opcode| opcode == WRITE));
    // A sweep remembers by the server's address, which each gate changes.
    let of_the_sweep = std::fs::read(site.sandbox.path("kubeconfig")).unwrap();
    site.guard(&gate).await;
    let arguments = ["restore", backup.to_str().unwrap(), "--yes", "--kubernetes", &other.namespace];
    let mut restore = Running::start(&mut site.program(&arguments));
    gate.holding().await;
    restore.kill().await;
    gate.decide(false);

    site.sandbox.write("kubeconfig", of_the_sweep);
    site.sweep(&[]).await;
    let after = other.contents().await;
    assert_eq!((after.maps.len(), Vec::from_iter(after.files.keys())), (1, Vec::from_iter(before.files.keys())));
}

#[tokio::test]
async fn a_sweep_in_between_does_not_widen_an_interrupted_retirement() {
    let (site, stranger) = (Site::with(&["1.20.5-killed"]).await, "session-a/completedCheckpoint0123456789ab");
    site.sandbox.write(&format!("ha/{stranger}"), "out of sight");
    die_before_the_files(&site).await;
    site.sweep(&[]).await;
    site.sweep(&RETIRE).await;
    assert!(site.contents().await.files.contains_key(stranger));
}
