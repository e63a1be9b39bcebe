//! A real corosync and Pacemaker cluster of two nodes, without fencing.

use winddown_integration::{Container, Network, eventually};

async fn node(name: &str, network: &Network) -> Container {
    let node = Container::of("services").with_binaries().network(network).hostname(name);
    let node = node.file("/join-cluster", include_str!("fixtures/join-cluster"));
    let node = node.file("/resources.xml", include_str!("fixtures/resources.xml")).start().await;
    node.sh(
        "winddown-agent install pgsql Dummy pacemaker:Stateful; cp -a /pgdata /srv/wrapped; cp -a /pgdata /srv/stock",
    )
    .await;
    node
}

/// Waits until the cluster's status has a line with all of `words`.
async fn wait_for(node: &Container, words: &[&str]) -> String {
    let status = async || node.exec(&["crm_mon", "--one-shot", "--inactive"]).await.stdout;
    let has_line = |status: &str| status.lines().any(|line| words.iter().all(|word| line.contains(word)));
    eventually(&format!("{words:?} in the status"), async || has_line(&status().await)).await;
    status().await
}

#[tokio::test]
async fn a_cluster_moves_a_wedged_service_that_the_stock_agent_leaves_blocked() {
    let network = Network::create().await;
    let (one, two) = tokio::join!(node("one", &network), node("two", &network));
    let join = format!("sh /join-cluster {} {}", one.ip().await, two.ip().await);
    tokio::join!(one.sh(&join), two.sh(&join));
    wait_for(&one, &["Online: [ one two ]"]).await;
    one.sh("cibadmin --query > /cib.xml; export CIB_file=/cib.xml
            cibadmin --replace --scope resources --xml-file /resources.xml
            crm_attribute --type op_defaults --name timeout --update 120s
            for resource in wrapped stock changing; do crm_resource --resource $resource --move --node one --quiet; done
            unset CIB_file; cibadmin --replace --xml-file /cib.xml")
        .await;
    for resource in ["wrapped", "stock", "changing"] {
        wait_for(&one, &[resource, "Started one"]).await;
    }
    wait_for(&one, &["* Promoted: ["]).await;

    // The promotable clone changes sides, and a changed parameter stops the old instance, not the new one.
    let was_one = one.sh("crm_mon --one-shot").await.contains("* Promoted: [ one ]");
    let (primary, standby) = if was_one { ("one", "two") } else { ("two", "one") };
    one.sh(&format!(
        "crm_resource --resource pair --ban --promoted --node {primary} --quiet
         crm_resource --resource changing --set-parameter state --parameter-value /run/after.state"
    ))
    .await;
    wait_for(&one, &[&format!("* Promoted: [ {standby} ]")]).await;
    let has_changed = "test -e /run/after.state && test ! -e /run/before.state";
    one.wait_until("the restart", async || one.exec(&["sh", "-c", has_changed]).await.code == 0).await;

    one.sh("kill -STOP $(head -qn 1 /srv/wrapped/postmaster.pid /srv/stock/postmaster.pid)
            for resource in wrapped stock; do crm_resource --resource $resource --move --node two --quiet; done")
        .await;
    wait_for(&one, &["wrapped", "Started two"]).await;
    wait_for(&one, &["stock", "FAILED one (blocked)"]).await;
    let failures = one.sh("crm_mon --output-as xml | grep '<failure '").await;
    assert!(failures.lines().all(|line| line.contains("stock_stop_0")), "{failures}");
    assert!(one.sh("pg_controldata /srv/wrapped | grep 'cluster state'").await.ends_with("shut down"));
    assert!(one.sh("winddown-agent history wrapped").await.contains(" fast "));
}
