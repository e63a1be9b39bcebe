//! Ways to say where ZooKeeper is, and to log in to it.

use winddown_integration::{Container, Sandbox, ZooKeeper};
use zookeeper_client::{Acl, AuthId, Permission};

use crate::support::gate::{Gate, MULTI_READ};
use crate::support::{Capture, JANITOR, Site, clusters_in};

#[tokio::test]
async fn flinks_own_configuration_gives_all_three_addresses() {
    let site = Site::new().await;
    Capture::load("1.20.5-dirty").replay_as(&site, "team/orders").await;
    std::fs::create_dir(site.file("state")).unwrap();
    assert_eq!(site.cluster("team").await["verdict"], "unknown");
    let Site { hosts, root, storage, .. } = &site;
    let old = format!(
        "high-availability: zookeeper\r\nhigh-availability.zookeeper.quorum: {hosts}\r\nhigh-availability.zookeeper.path.root: {root}/\r\n\
         high-availability.zookeeper.storageDir: {storage}\r\nhigh-availability.zookeeper.path.namespace: /team/orders\r\n"
    );
    site.sandbox.write("old/flink-conf.yaml", old);
    let scan = site.sandbox.run(JANITOR, &["scan", "--json", "--flink-conf", "old"]).await.success().json();
    assert_eq!(
        (&scan["clusters"][1]["id"], &scan["clusters"][1]["verdict"]),
        (&"team/orders".into(), &"finished".into())
    );

    let new = format!(
        "high-availability:\n  type: zookeeper\n  storageDir: {storage}\n  cluster-id: team/orders\n  zookeeper:\n    quorum: {hosts}\n    \
         path:\n      root: {root}\nexecution:\n  checkpointing:\n    dir: {storage}/state\n"
    );
    site.sandbox.write("config.yaml", new);
    site.sandbox
        .run(JANITOR, &["sweep", "--yes", "--grace", "0s", "--exclusive-storage", "--flink-conf", "config.yaml"])
        .await
        .success();
    assert_eq!(site.contents().await.of_clusters(), ["team", "job-result-store/team/", "state/", "team/"]);
}

#[tokio::test]
async fn a_server_that_hangs_up_on_batched_reads_is_read_node_by_node() {
    let mut site = Site::with(&["1.9.3-cancelled", "1.20.5-dirty"]).await;
    let gate = Gate::new(0, |opcode| opcode == MULTI_READ);
    gate.guard(&mut site).await;
    let mut sweep = site.start_sweep(&[]);
    gate.holding().await;
    gate.decide(false);
    assert_eq!(clusters_in(&sweep.wait().await.success().json(), "removed"), ["v1-20-5-b", "v1-9-3-a"]);
    assert_eq!(gate.seen(), 1);
}

#[tokio::test]
async fn a_sweep_works_through_tls_a_chroot_and_a_password() {
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let container = Container::of("services").env("JVMFLAGS", "-XX:TieredStopAtLevel=1").port(2281);
    let container =
        container.file("/etc/server.pem", certified.signing_key.serialize_pem() + certified.cert.pem().as_str());
    let settings = [
        "forceSync=no",
        "secureClientPort=2281",
        "serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory",
        "ssl.keyStore.location=/etc/server.pem",
        "ssl.clientAuth=none",
    ];
    let server = ZooKeeper::start_with(container, &settings).await;
    let mut site = Site::on(&server, Sandbox::new()).await;
    let chroot = site.root.clone();
    site.root.push_str("/flink");
    Capture::load("1.20.5-dirty").replay(&site).await;
    site.client.auth("digest", b"flink:secret").await.unwrap();
    let before = site.contents().await;
    for path in before.znodes.keys() {
        site.client.set_acl(&site.znode(path), &[Acl::new(Permission::ALL, AuthId::authed())], None).await.unwrap();
    }
    let acl = site.client.get_acl(&site.znode("v1-20-5-b/jobs")).await.unwrap().0;

    site.sandbox.write("ca.pem", certified.cert.pem());
    site.sandbox.write("password", "secret\n");
    site.hosts =
        format!("zk://flink@127.0.0.1:{}{chroot}?password_file=password&ca_file=ca.pem", server.container().port(2281));
    let flags = ["sweep", "--yes", "--json", "--grace", "0s", "--zookeeper", &site.hosts, "--storage", "ha"];
    let report = site.sandbox.run(JANITOR, &flags).await.success().json();
    assert_eq!(site.contents().await.of_clusters(), [""; 0]);

    site.restore(&report, &[]).await.success();
    assert_eq!(site.contents().await, before);
    assert_eq!(site.client.get_acl(&site.znode("v1-20-5-b/jobs")).await.unwrap().0, acl);
}
