//! Sessions, hints and commits when the network fails.

use std::time::Duration;

use tokio::time::timeout;
use winddown_core::store::{Commit, Key, StoreErrorKind};
use winddown_integration::{PATIENCE, eventually, eventually_some};

use super::create;
use crate::rig::{Store, on_both_stores, open};

on_both_stores!(
    a_session_that_is_cut_off_is_distrusted_before_it_expires_and_the_store_recovers,
    a_session_and_a_wait_outlive_a_broken_connection,
    a_commit_whose_reply_is_lost_is_unknown_and_applies_once,
);

async fn a_session_that_is_cut_off_is_distrusted_before_it_expires_and_the_store_recovers(store: Store) {
    let (proxy, url) = store.behind_proxy().await;
    let (holder, observer) = (open(&url).await, open(&store.url()).await);
    let ttl = Duration::from_secs(3);
    // Only renewals can keep it for longer than its time to live. A stalled machine may take several tries.
    let session = eventually_some("a session that is renewed", || async {
        let session = holder.open_session(ttl).await.ok()?;
        timeout(ttl + ttl / 4, session.lost()).await.is_err().then_some(session)
    })
    .await;
    assert_eq!(session.ttl(), ttl);

    proxy.cut();
    eventually("the session's expiry", || async { observer.is_alive(session.id()).await == Ok(false) }).await;
    assert!(!session.is_trusted());
    timeout(PATIENCE, session.lost()).await.unwrap();

    // The renewals that were held back now arrive, too late.
    proxy.heal();
    let successor = eventually_some("a new session", || async { holder.open_session(PATIENCE).await.ok() }).await;
    assert!(holder.is_alive(successor.id()).await.unwrap());
    assert!(!holder.is_alive(session.id()).await.unwrap() && !session.is_trusted());
}

async fn a_session_and_a_wait_outlive_a_broken_connection(store: Store) {
    let (proxy, url) = store.behind_proxy().await;
    let (holder, other) = (open(&url).await, open(&store.url()).await);
    let session = holder.open_session(PATIENCE).await.unwrap();
    for name in ["first", "second"] {
        let key = Key::new("d", name);
        let outage = async {
            let _ = holder.list("d").await;
            proxy.cut();
            create(&*other, "d", name, 0).await.unwrap();
            proxy.hang_up();
            proxy.heal();
        };
        timeout(PATIENCE, async { tokio::join!(holder.changed(&key, None), outage) }).await.expect("a hint");
        eventually("a listing", || async { holder.list("d").await.is_ok() }).await;
    }
    assert!(session.is_trusted() && other.is_alive(session.id()).await.unwrap());
}

async fn a_commit_whose_reply_is_lost_is_unknown_and_applies_once(store: Store) {
    let (proxy, url) = store.behind_proxy().await;
    let writer = open(&url).await;
    create(&*writer, "d", "before", 0).await.unwrap();

    proxy.lose_reply_to("doomed");
    assert_eq!(create(&*writer, "d", "doomed", 0).await.unwrap_err().kind(), StoreErrorKind::Unavailable);
    eventually("the commit to land", || async { writer.list("d").await.is_ok_and(|names| names.len() == 2) }).await;
    assert_eq!(create(&*writer, "d", "doomed", 0).await, Ok(Commit::Conflict));
}
