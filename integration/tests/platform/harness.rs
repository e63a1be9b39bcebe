//! The other tests are only as good as the harness under them.

use std::time::Duration;

use winddown_integration::measure::Cost;
use winddown_integration::{Api, Container, Network, Postgres, Reply, ZooKeeper, docker, owner_label, sweep_leftovers};

async fn delete(api: &Api, path: &str) -> u16 {
    let client = reqwest::Client::builder().tls_certs_only([]).build().unwrap();
    client.delete(api.url(path)).send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn the_contended_api_turns_away_an_overlapping_delete() {
    let api = Api::builder().contended("/").latency(Duration::from_secs(3600)).start();
    api.add(["/a", "/b"]);
    let first_answer = tokio::select! {
        status = delete(&api, "/a") => status,
        status = delete(&api, "/b") => status,
    };
    assert_eq!((first_answer, api.peak_overlap(), api.remaining().len()), (409, 2, 2));
}

#[tokio::test]
async fn a_script_runs_out_and_the_row_then_goes() {
    let api = Api::start();
    api.add(["/a"]);
    api.script("DELETE", "/a", [Reply::status(503)]);
    assert_eq!([delete(&api, "/a").await, delete(&api, "/a").await, delete(&api, "/a").await], [503, 204, 404]);
    assert_eq!((api.deletes().len(), api.peak_overlap(), api.exists("/a")), (3, 1, false));
}

#[tokio::test]
async fn a_server_is_on_loopback_only_and_keeps_its_port_and_data_over_a_restart() {
    let postgres = Postgres::start().await;
    let database = postgres.create_database().await;
    let published = docker(&["port", postgres.container().id()]).await.success().stdout;
    assert_eq!(published.trim(), format!("5432/tcp -> 127.0.0.1:{}", postgres.container().port(5432)));
    postgres.container().restart().await;
    postgres.wait_until_ready().await;
    assert_eq!(postgres.connect(&database).await.execute("SELECT 1", &[]).await.unwrap(), 1);
}

#[tokio::test]
async fn containers_of_a_network_reach_each_other_until_one_is_cut_off() {
    let network = Network::create().await;
    let zookeeper = ZooKeeper::start_with(Container::of("services").network(&network), &[]).await;
    let neighbour = Container::of("services").network(&network).start().await;
    let name = zookeeper.container().name();
    neighbour.sh(&format!("zkCli -server {name} create /hello")).await;
    assert!(zookeeper.connect().await.check_stat("/hello").await.unwrap().is_some());
    neighbour.disconnect().await;
    assert_eq!(neighbour.sh("ip route").await, "");
}

#[tokio::test]
async fn a_sweep_removes_only_what_a_dead_process_made() {
    let living = Container::of("services").start().await;
    // Our own pid with another start time: a process that has gone.
    let dead_owner = format!("{}0", owner_label());
    let leftover = docker(&["volume", "create", "--label", &dead_owner]).await.success().stdout;
    sweep_leftovers();
    docker(&["volume", "inspect", leftover.trim()]).await.exits(1);
    assert_eq!(living.sh("echo alive").await, "alive");
}

#[test]
fn a_childs_memory_and_time_are_its_own() {
    let script = "x=$(head -c 30000000 /dev/zero | tr '\\0' x); sleep 1; echo ${#x}";
    let (cost, output) = Cost::of(std::process::Command::new("sh").args(["-c", script]));
    assert_eq!(output.trim(), "30000000");
    assert!(cost.peak_memory > Some(30_000_000) && cost.cpu > Some(Duration::ZERO), "{cost:?}");
}
