//! What is particular to Postgres.

use std::time::Duration;

use futures::future::join_all;
use winddown_core::store::{Key, StoreErrorKind};
use winddown_integration::free_port;

use super::{conforms, create, refusal};
use crate::rig::certificates::ClientFiles;
use crate::rig::postgres::{DIRECT, Database, POOLED};
use crate::rig::proxy::Proxy;
use crate::rig::{PASSWORD, open};

#[tokio::test(flavor = "multi_thread")]
async fn it_conforms_over_verified_tls() {
    let (database, files) = (Database::create().await, ClientFiles::write());
    let url = format!("{}?sslmode=verify-full&sslrootcert={}", database.url(DIRECT), files.authority);
    conforms(&url, &format!("{url}&channel_binding=require")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn it_conforms_behind_pgbouncer_in_transaction_mode() {
    let url = Database::create().await.url(POOLED);
    conforms(&url, &url).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn it_conforms_whatever_the_default_isolation() {
    let database = Database::create().await;
    let url = |level| format!("{}?options=-c%20default_transaction_isolation%3D{level}", database.url(DIRECT));
    conforms(&url("repeatable%5C%20read"), &url("serializable")).await;
}

#[tokio::test]
async fn a_busy_worker_has_two_connections_and_one_of_them_listens() {
    let database = Database::create().await;
    let (store, admin) = (open(&database.url(DIRECT)).await, database.admin().await);
    let _session = store.open_session(Duration::from_secs(600)).await.unwrap();
    join_all((0..200).map(async |index: u32| {
        let key = Key::new("d", index.to_string());
        let (_, created) = tokio::join!(store.changed(&key, None), create(&*store, "d", key.name(), 10));
        created.unwrap();
    }))
    .await;
    let statements = async || -> Vec<String> {
        let query = "SELECT query FROM pg_stat_activity WHERE datname = current_database() AND usename = 'ops'";
        admin.query_scalar(query, &[]).await.unwrap()
    };
    let is_listening = || async { statements().await.iter().any(|statement| statement == "LISTEN winddown") };
    winddown_integration::eventually("a LISTEN", is_listening).await;
    assert_eq!(statements().await.len(), 2);
}

#[tokio::test]
async fn hosts_that_are_down_or_hang_are_passed_over() {
    let database = Database::create().await;
    let hanging = Proxy::start(vec![database.address(DIRECT)]).await;
    hanging.cut();
    let hosts = format!("127.0.0.1:{},{},{}", free_port(), hanging.addresses()[0], database.address(DIRECT));
    let store = open(&format!("postgresql://ops:{PASSWORD}@{hosts}/{}?connect_timeout=2", database.name)).await;
    assert_eq!(store.list("d").await.unwrap(), [""; 0]);
}

#[tokio::test]
async fn a_server_that_takes_no_writes_is_not_used() {
    let url = format!("{}?options=-c%20default_transaction_read_only%3Don", Database::create().await.url(DIRECT));
    let error = refusal(&url).await;
    assert!(error.kind() == StoreErrorKind::Unavailable && error.to_string().contains("writes"), "{error}");
}

#[tokio::test]
async fn each_sslmode_checks_what_libpq_checks() {
    let (database, files) = (Database::create().await, ClientFiles::write());
    let (ours, other) = (&files.authority, &files.other_authority);
    // The certificate is not for this name.
    let misnamed = format!("{}?host=localhost&hostaddr=127.0.0.1", database.url(DIRECT));
    open(&format!("{misnamed}&sslmode=require")).await;
    open(&format!("{misnamed}&sslmode=verify-ca&sslrootcert={ours}")).await;
    for (url, cause) in [
        (format!("{misnamed}&sslmode=verify-full&sslrootcert={ours}"), "not valid for name"),
        (format!("{misnamed}&sslmode=verify-ca&sslrootcert={other}"), "not trusted"),
        (format!("{misnamed}&sslmode=require&sslrootcert={other}"), "not trusted"),
        (format!("{}?sslrootcert=system", database.url(DIRECT)), "not trusted"),
        (format!("{}?sslmode=require", database.url(POOLED)), "does not support TLS"),
    ] {
        let error = refusal(&url).await;
        assert!(error.kind() == StoreErrorKind::Denied && error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_client_certificate_and_a_schema_made_by_an_administrator_suffice() {
    let (database, files) = (Database::create().await, ClientFiles::write());
    let identity = &files.identity;
    let url = format!(
        "postgres://certified@{}/{}?sslcert={identity}&sslkey={identity}",
        database.address(DIRECT),
        database.name
    );
    let error = refusal(&url).await;
    assert!(error.kind() == StoreErrorKind::Denied && error.to_string().contains("permission denied"), "{error}");

    database.admin().await.batch_execute("CREATE SCHEMA winddown AUTHORIZATION certified").await.unwrap();
    create(&*open(&url).await, "d", "k", 1).await.unwrap();
}

#[tokio::test]
async fn dead_sessions_are_collected_and_a_newer_format_is_refused() {
    let database = Database::create().await;
    let (store, admin) = (open(&database.url(DIRECT)).await, database.admin().await);
    admin.batch_execute("INSERT INTO winddown.sessions VALUES ('dead', now() - interval '1s')").await.unwrap();
    let session = store.open_session(Duration::from_secs(600)).await.unwrap();
    let left: Vec<String> = admin.query_scalar("SELECT id FROM winddown.sessions", &[]).await.unwrap();
    assert_eq!(left, [session.id().as_str()]);

    admin.batch_execute("UPDATE winddown.format SET version = 2").await.unwrap();
    let error = refusal(&database.url(DIRECT)).await;
    assert!(error.kind() == StoreErrorKind::NewerFormat && error.to_string().contains("version 2"), "{error}");
}
