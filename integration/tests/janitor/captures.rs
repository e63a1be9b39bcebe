//! Every recorded state of real Flink gets its verdict, and loses exactly its garbage.

use futures::StreamExt;
use zookeeper_client::{Acl, Acls, AuthId, CreateMode, Permission};

use crate::support::{Capture, Contents, Site};

/// What a plain sweep must remove of a capture that was replayed as `id`.
fn garbage<'a>(capture: &Capture, id: &str, before: &'a Contents) -> Vec<&'a str> {
    let own = before.of_clusters().into_iter().filter(|name| name.split('/').any(|segment| segment == id));
    match (capture.name.as_str(), capture.verdict.as_str()) {
        (_, "finished") if !capture.znodes.is_empty() => own.collect(),
        ("1.9.3-cancelled", _) => own.filter(|name| name.contains("/leaderlatch/725f")).collect(),
        ("1.20.5-dirty-restarted", _) => own.filter(|name| name.contains("/leader/job-")).collect(),
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn every_capture_gets_its_verdict_and_loses_exactly_its_garbage() {
    let captures = Capture::all();
    assert_eq!(captures.len(), 40);
    let check = async |capture: Capture| {
        let (site, id, name) = (Site::new().await, &capture.cluster_id, &capture.name);
        capture.replay(&site).await;
        let before = site.contents().await;

        let scan = site.scan().await;
        let [cluster] = scan["clusters"].as_array().unwrap().as_slice() else { panic!("{name}: {scan:#}") };
        assert_eq!(
            (&cluster["id"], &cluster["verdict"]),
            (&id.as_str().into(), &capture.verdict.as_str().into()),
            "{name}"
        );
        assert_eq!(cluster["znodes"], capture.znodes.len().saturating_sub(1), "{name}");
        assert_eq!(
            cluster["files"].as_u64().unwrap() as usize + scan["unreferenced_files"].as_array().unwrap().len(),
            capture.files.len()
        );
        assert_eq!(
            (&cluster["warnings"], &cluster["dangling_pointers"]),
            (&serde_json::json!([]), &serde_json::json!([])),
            "{name}"
        );
        assert_eq!(site.contents().await, before, "{name}: a scan changes nothing");

        let report = site.sweep(&[]).await;
        let garbage = garbage(&capture, id, &before);
        assert_eq!(before.lost(&site.contents().await), garbage, "{name}");
        assert_eq!(report["backup"].is_string(), !garbage.is_empty(), "{name}");
        if !garbage.is_empty() {
            site.restore(&report, &[]).await.success();
            assert_eq!(site.contents().await, before, "{name}: restored");
            assert_eq!(site.cluster(id).await["verdict"], capture.verdict, "{name}: restored");
        }
    };
    futures::stream::iter(captures).for_each_concurrent(4, check).await;
}

#[tokio::test]
async fn captures_of_all_versions_side_by_side_are_judged_and_swept_each_by_itself() {
    let (site, captures) = (Site::new().await, Capture::all());
    for capture in &captures {
        capture.replay_as(&site, &capture.name).await;
    }
    let before = site.contents().await;
    let scan = site.scan().await;
    let verdicts: Vec<_> = scan["clusters"]
        .as_array()
        .unwrap()
        .iter()
        .map(|cluster| [&cluster["id"], &cluster["verdict"]].map(|text| text.as_str().unwrap()))
        .collect();
    assert_eq!(verdicts, captures.iter().map(|capture| [capture.name.as_str(), &capture.verdict]).collect::<Vec<_>>());

    site.sweep(&[]).await;
    let mut expected: Vec<_> = captures.iter().flat_map(|capture| garbage(capture, &capture.name, &before)).collect();
    let mut lost = before.lost(&site.contents().await);
    expected.sort_unstable();
    lost.sort_unstable();
    assert_eq!(lost, expected);
}

#[tokio::test]
async fn the_table_shows_verdicts_reasons_and_the_last_checkpoint() {
    let site = Site::with(&["1.20.5-app-killed", "1.9.3-stopped", "2.3.0-idle"]).await;
    site.write("v1-20-5-c/completedCheckpointd9af2d21b130", b"\xac\xed\x00\x05t\x00\x18s3://b/j/chk-4/_metadata");
    let table = site.janitor("scan", &[]).await.success().stdout;
    let rows: Vec<Vec<&str>> = table.lines().take(4).map(|line| line.split_whitespace().take(3).collect()).collect();
    assert_eq!(
        rows,
        [
            ["CLUSTER", "VERDICT", "JOBS"],
            ["v1-20-5-c", "recoverable", "1"],
            ["v1-9-3-a", "finished", "1"],
            ["v2-3-0-a", "live", "0"]
        ]
    );
    assert!(table.contains("has a graph and 2 checkpoints") && table.contains(" in s3://b/j/chk-4"), "{table}");
}

#[tokio::test]
async fn a_cluster_with_more_znodes_than_one_multi_can_hold_goes_too() {
    let site = Site::with(&["1.9.3-stopped"]).await;
    site.add_litter("v1-9-3-a", 11).await;
    // So large a sweep samples ACLs, and must still notice one that was changed and one that began otherwise.
    let read_only = [Acl::new(Permission::READ, AuthId::anyone())];
    let (changed, newest) = (site.znode("v1-9-3-a/checkpoints"), site.znode("other/jobgraphs"));
    site.client.set_acl(&changed, &read_only, None).await.unwrap();
    site.create("other/jobs", b"", CreateMode::Persistent).await;
    site.client.create(&newest, b"", &CreateMode::Persistent.with_acls(Acls::new(&read_only))).await.unwrap();
    let report = site.sweep(&[]).await;
    assert_eq!(report["removed"][1]["znodes"], 11_013);
    assert_eq!(site.contents().await.names(), [""; 0]);

    site.restore(&report, &[]).await.success();
    assert_eq!(site.client.count_descendants_number(&site.root).await.unwrap(), 11_016);
    for (path, acl) in
        [(changed, &read_only[..]), (newest, &read_only), (site.znode("other/jobs"), &Acls::anyone_all())]
    {
        assert_eq!(site.client.get_acl(&path).await.unwrap().0, acl, "{path}");
    }
}
