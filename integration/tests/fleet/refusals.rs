//! A store that turns us away or is not there, and passwords that must stay unseen.

use std::time::{Duration, Instant};

use futures::future::join_all;
use rustix::process::Signal;
use serde_json::json;
use winddown_integration::{Api, Finished, eventually_some, free_port};

use crate::rig::certificates::ClientFiles;
use crate::rig::ensemble::{Ensemble, PLAIN, TLS, tree};
use crate::rig::operator::{Operator, STACK, trivial_stack};
use crate::rig::postgres::{DIRECT, Database, POOLED};
use crate::rig::proxy::Proxy;
use crate::rig::{PASSWORD, Store, on_both_stores, open};

const WRONG_PASSWORD: &str = "wr0ng-Passw0rd";

#[tokio::test(flavor = "multi_thread")]
async fn postgres_that_refuses_or_is_away_is_exit_3_with_the_cause() {
    let (database, files) = (Database::create().await, ClientFiles::write());
    let (url, address) = (database.url(DIRECT), database.address(DIRECT));
    let hanging = Proxy::start(vec![address.clone()]).await;
    hanging.cut();
    expect_exit_3([
        (url.replace(PASSWORD, WRONG_PASSWORD), "password authentication failed"),
        (database.url(POOLED).replace(PASSWORD, WRONG_PASSWORD), "authentication failed"),
        (url.replace(&format!(":{PASSWORD}"), ""), "password missing"),
        (format!("{url}_missing"), "does not exist"),
        (format!("{url}?sslmode=verify-full&sslrootcert={}", files.other_authority), "certificate is not trusted"),
        (url.replace(&address, &format!("127.0.0.1:{}", free_port())), "Connection refused"),
        (url.replace(&address, &hanging.addresses()[0]), "no answer"),
    ])
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn zookeeper_that_refuses_or_is_away_is_exit_3_with_the_cause() {
    let (ensemble, files) = (Ensemble::shared().await.read().await, ClientFiles::write());
    let (plain, tls) = (ensemble.addresses(PLAIN).join(","), ensemble.addresses(TLS).join(","));
    let hanging = Proxy::start(ensemble.addresses(PLAIN)).await;
    hanging.cut();
    let url = |password: &str, hosts: &str| format!("zk://ops:{password}@{hosts}/refusals");
    open(&url(PASSWORD, &plain)).await;
    expect_exit_3([
        (url(WRONG_PASSWORD, &plain), "password is wrong"),
        (url(WRONG_PASSWORD, &plain) + "?auth=sasl", "authentication failed"),
        (url(PASSWORD, &tls) + "?ca_file=" + &files.other_authority, "certificate is not trusted"),
        (url(PASSWORD, &format!("127.0.0.1:{}", free_port())), "Connection refused"),
        (url(PASSWORD, &hanging.addresses().join(",")), "starts no session"),
    ])
    .await;
}

async fn expect_exit_3(cases: impl IntoIterator<Item = (String, &'static str)>) {
    let check = async |(url, cause): (String, &str)| {
        let operator = Operator::new(&url);
        operator.sandbox.write("stack.json", trivial_stack("s").to_string());
        // What it takes merely to start is nothing on a quiet machine, and allows for a busy one.
        let started = Instant::now();
        operator.sandbox.run(STACK, &["plan", "stack.json"]).await.success();
        let limit = Duration::from_secs(15) + 5 * started.elapsed();
        // A starved server may not answer in time at all, and the command then rightly says so.
        let refused = eventually_some("the server to answer", async || {
            let started = Instant::now();
            let refused = operator.run(&["delete", "stack.json", "--yes", "--log-level", "trace"]).await.exits(3);
            assert!(started.elapsed() < limit, "it took {:?}: {refused}", started.elapsed());
            (refused.stderr.contains(cause) || !refused.stderr.contains("no answer within")).then_some(refused)
        })
        .await;
        assert!(refused.stderr.contains(cause), "no `{cause}` in {refused}");
        assert_no_password(&refused);
    };
    join_all(cases.into_iter().map(check)).await;
}

fn assert_no_password(finished: &Finished) {
    let output = format!("{}{}", finished.stdout, finished.stderr);
    assert!(!output.contains(PASSWORD) && !output.contains(WRONG_PASSWORD), "{finished}");
}

on_both_stores!(no_password_reaches_the_output_or_the_store);

async fn no_password_reaches_the_output_or_the_store(store: Store) {
    let (operator, api) = (Operator::new(&store.url()), Api::start());
    api.add(["/row"]);
    operator.sandbox.configure(&format!("[connections.api]\nurl = {:?}\ntoken = {PASSWORD:?}\n", api.url("")));
    let mut worker = operator.spawn(&["worker", "--log-level", "trace"]);
    let row = json!({"type": "http", "connection": "api", "url": api.url("/row")});
    assert_no_password(&operator.detach(&json!({"name": "s", "resources": {"row": row}})).await);
    for command in [&["wait", "s"][..], &["status", "--json"], &["explain", "s"], &["config"]] {
        assert_no_password(&operator.run(&[command, &["--log-level", "trace"]].concat()).await.success());
    }
    worker.signal(Signal::TERM);
    assert_no_password(&worker.wait().await.success());
    assert_eq!(api.deletes()[0].headers["authorization"], format!("Bearer {PASSWORD}"));

    let stored: Vec<(String, Vec<u8>)> = match &store {
        Store::Postgres(database) => {
            let rows = database.admin().await.query("SELECT name, value FROM winddown.entries", &[]).await.unwrap();
            rows.iter().map(|row| (row.get(0), row.get(1))).collect()
        }
        Store::ZooKeeper(ensemble, root) => tree(&ensemble.owner().await, &format!("/{root}")).await,
    };
    let text: String = stored.into_iter().map(|(name, value)| name + &readable(value)).collect();
    assert!(text.contains(&api.url("/row")) && !text.contains(PASSWORD), "{text}");
}

/// A stored value as text. Graphs are compressed.
fn readable(value: Vec<u8>) -> String {
    let mut unpacked = Vec::new();
    let is_packed = std::io::copy(&mut flate2::read::ZlibDecoder::new(&value[..]), &mut unpacked).is_ok();
    String::from_utf8_lossy(if is_packed { &unpacked } else { &value }).into_owned()
}

#[tokio::test]
async fn postgres_is_found_through_variables_a_password_file_or_a_socket() {
    let (database, files) = (Database::create().await, ClientFiles::write());
    let passwords = files.sandbox.write(".home/.pgpass", format!("127.0.0.1:*:*:ops:{PASSWORD}\n"));
    std::fs::set_permissions(passwords, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
    files.sandbox.write("stack.json", trivial_stack("found").to_string());
    let mut delete = files.sandbox.command(STACK, &["delete", "stack.json", "--yes", "--store", "postgres://"]);
    delete.envs([("PGHOST", "127.0.0.1"), ("PGUSER", "ops"), ("PGDATABASE", &database.name)]);
    delete.envs([("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", &files.authority)]);
    Finished::of(delete.env("PGPORT", database.server.port(DIRECT).to_string())).await.success();

    let by_socket = format!("postgres://ops@/{}", database.name);
    let status = database.server.exec(&[STACK, "status", "found", "--json", "--store", &by_socket]).await;
    assert_eq!(status.success().json()["state"], "complete");
}
