//! What is particular to ZooKeeper.

use winddown_core::store::{Commit, Expect, Key, StoreErrorKind, Transaction};
use winddown_integration::{free_port, unique_name};
use zookeeper_client::{Acls, CreateMode, Error};

use super::{conforms, create, refusal};
use crate::rig::certificates::ClientFiles;
use crate::rig::ensemble::{Ensemble, PLAIN, TLS, tree};
use crate::rig::proxy::Proxy;
use crate::rig::{PASSWORD, Store, open};

#[tokio::test(flavor = "multi_thread")]
async fn it_conforms_across_two_followers_and_leaves_no_znode_behind() {
    let ensemble = Ensemble::shared().await.read().await;
    let (root, leader) = (format!("/{}/deep/root", unique_name("test-")), ensemble.leader().await.address());
    let followers = ensemble.addresses(PLAIN).into_iter().filter(|address| *address != leader);
    let urls: Vec<_> = followers.map(|address| format!("zk://{address}{root}")).collect();
    conforms(&urls[0], &urls[1]).await;

    let left = tree(&ensemble.owner().await, &root).await;
    let left: Vec<_> = left.iter().map(|(path, _)| &path[root.len()..]).collect();
    assert_eq!(left, ["", "/format", "/keys", "/sessions"]);
}

#[tokio::test]
async fn whoever_logs_in_gets_a_store_that_others_cannot_read() {
    let (ensemble, files) = (Ensemble::shared().await.read().await, ClientFiles::write());
    let (plain, tls) = (ensemble.addresses(PLAIN).join(","), ensemble.addresses(TLS).join(","));
    let (authority, identity) = (&files.authority, &files.identity);
    let stranger = ensemble.leader().await.connect().await;
    for template in [
        format!("zk://ops:{PASSWORD}@{plain}/ROOT"),
        format!("zk://ops:{PASSWORD}@{tls}/ROOT?auth=sasl&ca_file={authority}"),
        format!("zk://{tls}/ROOT?ca_file={authority}&cert_file={identity}&key_file={identity}"),
    ] {
        let root = unique_name("test-");
        create(&*open(&template.replace("ROOT", &root)).await, "d", "k", 1).await.unwrap();
        for path in ["", "/keys", "/keys/d", "/keys/d/k"] {
            assert_eq!(stranger.get_data(&format!("/{root}{path}")).await, Err(Error::NoAuth), "{template}{path}");
        }
        assert_eq!(refusal(&format!("zk://{plain}/{root}")).await.kind(), StoreErrorKind::Denied);
    }
}

#[tokio::test]
async fn whoever_logs_in_is_refused_a_store_that_anyone_can_write() {
    let place = Store::zookeeper().await;
    open(&place.url().replace(&format!("ops:{PASSWORD}@"), "")).await;
    let error = refusal(&place.url()).await;
    assert!(error.kind() == StoreErrorKind::Denied && error.to_string().contains("anyone may write"), "{error}");
}

#[tokio::test]
async fn servers_that_are_down_or_hang_are_passed_over() {
    let ensemble = Ensemble::shared().await.read().await;
    let working = ensemble.addresses(PLAIN).remove(0);
    let hanging = Proxy::start(vec![working.clone()]).await;
    hanging.cut();
    let url = format!("zk://127.0.0.1:{},{},{working}/{}", free_port(), hanging.addresses()[0], unique_name("test-"));
    for _ in 0..4 {
        assert_eq!(open(&url).await.list("d").await.unwrap(), [""; 0]);
    }
}

#[tokio::test]
async fn the_quota_refuses_uploads_but_neither_progress_nor_collection() {
    const CHUNK: usize = 200 << 10;
    let place = Store::zookeeper().await;
    let url = format!("{}?teardown_quota=500KiB&quota=700KiB", place.url());
    let (first, second) = (open(&url).await, open(&url).await);
    let assert_full = |result: Result<Commit, winddown_core::store::StoreError>, parameter: &str| {
        let error = result.unwrap_err();
        assert!(error.kind() == StoreErrorKind::Full && error.to_string().contains(parameter), "{error}");
    };

    let Commit::Applied(head) = create(&*first, "a", "head", 1).await.unwrap() else { panic!("a conflict") };
    create(&*first, "a", "0", CHUNK).await.unwrap();
    create(&*first, "a", "1", CHUNK).await.unwrap();
    assert_full(create(&*first, "a", "2", CHUNK).await, "`teardown_quota`");
    create(&*second, "b", "0", CHUNK).await.unwrap();
    assert_full(create(&*second, "b", "1", CHUNK).await, "`quota`");
    assert_eq!(first.list("b").await.unwrap(), ["0"]);

    let mut progress = Transaction::new();
    progress.put(Key::new("a", "head"), Expect::Version(head[0]), Vec::new());
    progress.put(Key::new("a", "log"), Expect::Absent, vec![0; CHUNK]);
    assert_ne!(first.commit(&progress).await.unwrap(), Commit::Conflict);
    first.commit(Transaction::new().delete(Key::new("a", "0"), None).delete(Key::new("a", "log"), None)).await.unwrap();
    create(&*second, "b", "1", CHUNK).await.unwrap();
}

#[tokio::test]
async fn a_foreign_or_newer_store_is_refused_and_left_as_it_is() {
    let ensemble = Ensemble::shared().await.read().await;
    let (client, options) = (ensemble.owner().await, CreateMode::Persistent.with_acls(Acls::anyone_all()));
    for (name, data, kind) in [
        ("format", "winddown 2", StoreErrorKind::NewerFormat),
        ("format", "json", StoreErrorKind::Damaged),
        ("keys", "", StoreErrorKind::Damaged),
    ] {
        let root = unique_name("/test-");
        client.mkdir(&root, &options).await.unwrap();
        client.create(&format!("{root}/{name}"), data.as_bytes(), &options).await.unwrap();
        assert_eq!(refusal(&format!("zk://{}{root}", ensemble.addresses(PLAIN).join(","))).await.kind(), kind);
        assert_eq!(tree(&client, &root).await.len(), 2);
    }
}
