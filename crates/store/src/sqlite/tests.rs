use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use rusqlite::Connection;
use tempfile::TempDir;
use winddown_core::store::{
    CoordinationStore, Expect, Key, MAX_VALUE_BYTES, SessionId, StoreError, StoreErrorKind, Transaction,
};

use crate::conformance;

const TTL: Duration = Duration::from_secs(10);
/// Tells a test that has started itself again which store to use.
const CHILD_STORE: &str = "STORE_OF_CHILD_PROCESS";

fn scratch() -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("store.db");
    (directory, path)
}

async fn try_open(path: &Path) -> Result<Arc<dyn CoordinationStore>, StoreError> {
    crate::open(&format!("sqlite://{}", path.display())).await
}

async fn open(path: &Path) -> Arc<dyn CoordinationStore> {
    try_open(path).await.unwrap()
}

async fn put(store: &dyn CoordinationStore, name: &str, bytes: usize) -> Result<(), StoreError> {
    store.commit(Transaction::new().put(Key::new("d", name), Expect::Absent, vec![7; bytes])).await.map(drop)
}

/// Runs the calling test again in a process of its own, after a line of shell.
fn this_test_as_child(prelude: &str, store: &Path) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{prelude}; exec \"$@\""), "sh"]).arg(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).env(CHILD_STORE, store);
    command
}

#[tokio::test(flavor = "multi_thread")]
async fn it_conforms_with_hints_and_without() {
    let (_directory, path) = scratch();
    let (first, second) = (open(&path).await, open(&path).await);
    conformance::run(first.clone(), second.clone()).await;
    conformance::hints_arrive(first, second).await;
}

#[tokio::test]
async fn many_may_make_it_at_once_and_all_of_it_is_private() {
    let (directory, _) = scratch();
    let path = directory.path().join("état/a b?/store.db");
    let stores = join_all((0..16).map(|_| open(&path))).await;
    for (index, store) in stores.iter().enumerate() {
        put(&**store, &index.to_string(), 1).await.unwrap();
    }
    assert_eq!(stores[0].list("d").await.unwrap().len(), 16);

    let _session = stores[0].open_session(TTL).await.unwrap();
    let parent = path.parent().unwrap();
    for made in fs::read_dir(parent).unwrap().map(|entry| entry.unwrap().path()).chain([parent.to_owned()]) {
        assert_eq!(fs::metadata(&made).unwrap().permissions().mode() & 0o077, 0, "{made:?}");
    }
}

#[tokio::test]
async fn an_address_that_names_no_absolute_file_is_refused() {
    let (directory, _) = scratch();
    let of_directory = format!("sqlite://{}", directory.path().display());
    for url in ["", "sqlite:", "sqlite://store.db", "sqlite::memory:", "mysql://db/x", "store.db", &of_directory] {
        assert_eq!(crate::open(url).await.err().unwrap().kind(), StoreErrorKind::Invalid, "{url}");
    }
}

#[tokio::test]
async fn a_foreign_damaged_or_newer_file_is_refused_and_left_as_it_is() {
    let (directory, path) = scratch();
    let store = open(&path).await;
    put(&*store, "a", 50_000).await.unwrap();
    let copy = |name: &str, change: &str| {
        let copy = directory.path().join(name);
        Connection::open(&path).unwrap().execute("VACUUM INTO ?1", [copy.to_str()]).unwrap();
        Connection::open(&copy).unwrap().execute_batch(change).unwrap();
        fs::read(copy).unwrap()
    };
    for (bytes, kind, cause) in [
        (b"\n".to_vec(), StoreErrorKind::Damaged, "not a Winddown store"),
        (b"name: a stack file\n".repeat(100), StoreErrorKind::Damaged, "not a Winddown store"),
        (copy("foreign", "PRAGMA application_id = 0"), StoreErrorKind::Damaged, "not a Winddown store"),
        (copy("cut", "")[..2500].to_vec(), StoreErrorKind::Damaged, "damaged"),
        (copy("newer", "PRAGMA user_version = 2"), StoreErrorKind::NewerFormat, "format version 2"),
    ] {
        let (_directory, bad) = scratch();
        fs::write(&bad, &bytes).unwrap();
        let error = try_open(&bad).await.err().unwrap();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(fs::read(&bad).unwrap(), bytes);
    }
}

#[tokio::test]
async fn a_file_that_cannot_grow_is_full_and_keeps_what_was_committed() {
    if let Some(path) = std::env::var_os(CHILD_STORE) {
        let store = open(path.as_ref()).await;
        put(&*store, "small", 10).await.unwrap();
        assert_eq!(put(&*store, "large", MAX_VALUE_BYTES).await.unwrap_err().kind(), StoreErrorKind::Full);
        return put(&*store, "later", 10).await.unwrap();
    }
    let (_directory, path) = scratch();
    let child = this_test_as_child("trap '' XFSZ; ulimit -f 200", &path).output().unwrap();
    assert!(child.status.success(), "{child:?}");
    assert_eq!(open(&path).await.list("d").await.unwrap(), ["later", "small"]);
}

#[tokio::test]
async fn a_killed_holder_is_dead_at_once_though_its_child_lives() {
    if let Some(path) = std::env::var_os(CHILD_STORE) {
        let store = open(path.as_ref()).await;
        let session = store.open_session(TTL).await.unwrap();
        put(&*store, "kept", 1).await.unwrap();
        let mut reads_our_input = Command::new("cat").spawn().unwrap();
        eprintln!("{}", session.id());
        reads_our_input.wait().unwrap();
        return;
    }
    let (directory, path) = scratch();
    let mut command = this_test_as_child(":", &path);
    let mut holder = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let _keeps_its_child_alive = holder.stdin.take();
    let id = SessionId::new(BufReader::new(holder.stderr.take().unwrap()).lines().next().unwrap().unwrap());

    let other_name = directory.path().join("link.db");
    std::os::unix::fs::symlink(&path, &other_name).unwrap();
    let store = open(&other_name).await;
    assert!(store.is_alive(&id).await.unwrap());
    holder.kill().unwrap();
    holder.wait().unwrap();
    assert!(!store.is_alive(&id).await.unwrap());
    assert_eq!(store.list("d").await.unwrap(), ["kept"]);
}

#[tokio::test]
async fn only_dead_sessions_files_are_collected_and_a_holder_notices_a_removed_one() {
    let (directory, path) = scratch();
    let session = open(&path).await.open_session(TTL).await.unwrap();
    let file = |name: &str| directory.path().join("store.db-sessions").join(name);
    let (live, dead, stranger) = (file(session.id().as_str()), file(&"0".repeat(32)), file("notes"));
    fs::write(&dead, "").unwrap();
    fs::write(&stranger, "").unwrap();
    open(&path).await;
    assert_eq!((live.exists(), dead.exists(), stranger.exists()), (true, false, true));

    fs::remove_file(live).unwrap();
    tokio::time::timeout(Duration::from_secs(60), session.lost()).await.unwrap();
    assert!(!session.is_trusted());
}
