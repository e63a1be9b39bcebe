//! Many callers at once.

use std::time::Duration;

use futures::future::join_all;
use winddown_core::store::{Expect, Transaction};

use super::{PATIENCE, Pair, applied, applies, get};

const RACERS: usize = 8;
const ROUNDS: usize = 10;

pub(super) async fn one_of_many_creators_wins(pair: &Pair) {
    for round in 0..ROUNDS {
        let key = &pair.key(round);
        let won = join_all((0..RACERS).map(|racer| async move {
            let token = racer.to_string().into_bytes();
            applies(pair.worker(racer), Transaction::new().put(key.clone(), Expect::Absent, token)).await
        }))
        .await;
        let winners: Vec<_> = (0..RACERS).filter(|racer| won[*racer]).collect();
        assert_eq!(winners.len(), 1, "winners: {winners:?}");
        assert_eq!(get(pair.worker(round), key).await.unwrap().value, winners[0].to_string().as_bytes());
    }
}

/// The engine's pattern: a fenced head, and a log entry for each of its versions.
pub(super) async fn no_increment_is_lost(pair: &Pair) {
    let head = &pair.key("head");
    pair.create(head, b"").await;
    join_all((0..RACERS).map(|racer| async move {
        let store = pair.worker(racer);
        let mut done = 0;
        while done < ROUNDS / 2 {
            let entry = get(store, head).await.unwrap();
            let count = entry.value.len();
            let mut transaction = Transaction::new();
            transaction.put(head.clone(), Expect::Version(entry.version), vec![0; count + 1]);
            transaction.put(pair.key(count), Expect::Absent, Vec::new());
            done += usize::from(applies(store, &transaction).await);
        }
    }))
    .await;
    assert_eq!(get(&*pair.first, head).await.unwrap().value.len(), RACERS * ROUNDS / 2);
    assert_eq!(pair.names().await.len(), RACERS * ROUNDS / 2 + 1);
}

/// Write skew: each commit changes the key that the other checks, so exactly one may apply.
pub(super) async fn a_check_holds_until_its_commit_applies(pair: &Pair) {
    join_all((0..2 * ROUNDS).map(|round| async move {
        let keys = &["left", "right"].map(|side| pair.key(format!("{side}{round}")));
        let versions = [pair.create(&keys[0], b"").await, pair.create(&keys[1], b"").await];
        let won = join_all((0..2).map(|side| async move {
            let mut transaction = Transaction::new();
            transaction.check(keys[1 - side].clone(), Some(versions[1 - side]));
            transaction.put(keys[side].clone(), Expect::Version(versions[side]), Vec::new());
            applies(pair.worker(side), &transaction).await
        }))
        .await;
        assert_ne!(won[0], won[1]);
    }))
    .await;
}

pub(super) async fn commits_in_opposite_orders_do_not_deadlock(pair: &Pair) {
    let keys = &["a", "b", "c"].map(|name| pair.key(name));
    for key in keys {
        pair.create(key, b"").await;
    }
    join_all((0..RACERS * ROUNDS).map(|racer| async move {
        let mut transaction = Transaction::new();
        for step in 0..keys.len() {
            transaction.put(keys[(racer + step) % keys.len()].clone(), Expect::Present, racer.to_string().into());
        }
        applied(pair.worker(racer), &transaction).await;
    }))
    .await;
    let values: Vec<_> = pair.first.read(keys).await.unwrap().into_iter().map(|entry| entry.unwrap().value).collect();
    assert!(values.iter().all(|value| *value == values[0]), "commits interleaved: {values:?}");
}

/// Each step is also read back through the other worker, which must not see the past.
pub(super) async fn a_directory_may_be_emptied_and_refilled_at_once(pair: &Pair) {
    join_all((0..3).map(|racer| async move {
        let (writer, reader, key) = (pair.worker(racer), pair.worker(racer + 1), pair.key(racer));
        for _ in 0..ROUNDS {
            applied(writer, Transaction::new().put(key.clone(), Expect::Absent, Vec::new())).await;
            assert!(reader.list(&pair.directory).await.unwrap().iter().any(|name| name == key.name()));
            applied(writer, Transaction::new().delete(key.clone(), None)).await;
            assert_eq!(get(reader, &key).await, None);
        }
    }))
    .await;
}

pub(super) async fn a_cancelled_commit_is_all_or_nothing(pair: &Pair) {
    for round in 0..ROUNDS {
        let keys = ["a", "b"].map(|name| pair.key(format!("{name}{round}")));
        let mut transaction = Transaction::new();
        for key in &keys {
            transaction.put(key.clone(), Expect::Absent, Vec::new());
        }
        let patience = Duration::from_micros(300) * u32::try_from(round).unwrap();
        let _ = tokio::time::timeout(patience, pair.first.commit(&transaction)).await;
        // Whether the first sending or this one applies, both keys exist afterwards.
        pair.first.commit(&transaction).await.unwrap();
        assert!(pair.second.read(&keys).await.unwrap().iter().all(Option::is_some));
    }
}

pub(super) async fn two_workers_take_turns(pair: &Pair) {
    let baton = &pair.key("baton");
    pair.create(baton, b"").await;
    let relay = join_all((0..2).map(|runner| async move {
        let store = pair.worker(runner);
        loop {
            let entry = get(store, baton).await.unwrap();
            match entry.value.len() {
                ROUNDS.. => return,
                turn if turn % 2 == runner => {
                    let expect = Expect::Version(entry.version);
                    applied(store, Transaction::new().put(baton.clone(), expect, vec![0; turn + 1])).await;
                }
                _ => pair.pause(store, baton, Some(entry.version)).await,
            }
        }
    }));
    tokio::time::timeout(PATIENCE, relay).await.expect("each worker sees the other's turn");
}
