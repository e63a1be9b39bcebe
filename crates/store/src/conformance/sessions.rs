//! Sessions whose holders stay in reach of the store.

use winddown_core::store::{Key, SessionId};

use super::{PATIENCE, POLL_INTERVAL, Pair};
use crate::support::new_session_id;

pub(super) async fn a_session_lives_until_it_is_closed_or_dropped(pair: &Pair) {
    // So long that expiry cannot be what ends them.
    let open = || pair.first.open_session(2 * PATIENCE);
    let (closed, dropped, kept) = (open().await.unwrap(), open().await.unwrap(), open().await.unwrap());
    for session in [&closed, &dropped, &kept] {
        assert!(session.is_trusted() && !session.ttl().is_zero());
        assert_eq!(Key::validate_part(session.id().as_str()), Ok(()));
        assert!(pair.first.is_alive(session.id()).await.unwrap());
        assert!(pair.second.is_alive(session.id()).await.unwrap());
    }

    let closing = async { tokio::join!(closed.lost(), closed.close()) };
    tokio::time::timeout(PATIENCE, closing).await.expect("closing a session wakes those who wait for its loss");
    assert!(!closed.is_trusted());
    assert!(!pair.second.is_alive(closed.id()).await.unwrap());
    closed.close().await;

    let id = dropped.id().clone();
    drop(dropped);
    let death = async {
        while pair.second.is_alive(&id).await.unwrap() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    };
    tokio::time::timeout(PATIENCE, death).await.expect("a dropped session ends");

    assert!(kept.is_trusted() && pair.second.is_alive(kept.id()).await.unwrap());
    kept.close().await;
}

pub(super) async fn an_id_that_was_never_issued_is_dead(pair: &Pair) {
    for id in ["", "..", "../format", "a'b", "nobody", new_session_id().as_str()] {
        assert!(!pair.first.is_alive(&SessionId::new(id)).await.unwrap(), "{id:?}");
    }
}
