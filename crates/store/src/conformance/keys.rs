//! Reads, listings and commits, one at a time.

use winddown_core::store::{
    Entry, Expect, Key, MAX_COMMIT_BYTES, MAX_KEYS, MAX_NAME_BYTES, MAX_VALUE_BYTES, StoreErrorKind, Transaction,
    Version,
};

use super::{Pair, applied, applies, get};

pub(super) async fn values_come_back_as_written_and_in_the_order_asked(pair: &Pair) {
    let (binary, empty): (Vec<u8>, _) = ((0..=255).collect(), Vec::new());
    let mut transaction = Transaction::new();
    transaction.put(pair.key("z"), Expect::Absent, binary.clone()).put(pair.key("a"), Expect::Absent, empty.clone());
    let versions = applied(&*pair.first, transaction.quietly()).await;

    let read = pair.second.read(&["a", "missing", "z", "a"].map(|name| pair.key(name))).await.unwrap();
    let (z, a) = (Some(Entry::new(binary, versions[0])), Some(Entry::new(empty, versions[1])));
    assert_eq!(read, [a.clone(), None, z, a]);
    assert_eq!(pair.second.read(&[]).await.unwrap(), []);
    assert_eq!(applied(&*pair.first, &Transaction::new()).await, []);
}

pub(super) async fn every_expectation_is_enforced(pair: &Pair) {
    let (store, key) = (&*pair.second, pair.key("k"));
    let put = |expect| Transaction::new().put(key.clone(), expect, b"same".to_vec()).clone();
    let delete = |version| Transaction::new().delete(key.clone(), version).clone();
    let check = |version| Transaction::new().check(key.clone(), version).clone();

    for refused in [put(Expect::Present), put(Expect::Version(Version::from_raw(0))), delete(None), check(None)] {
        assert!(!applies(store, &refused).await, "on a missing key: {refused:?}");
    }
    let first = pair.create(&key, b"same").await;
    let second = applied(store, &put(Expect::Version(first))).await[0];
    let third = applied(store, &put(Expect::Present)).await[0];
    assert!(first != second && second != third && first != third, "a write kept its version");

    assert!(!applies(store, &put(Expect::Absent)).await);
    // To ZooKeeper -1 is any version, and its versions have 32 bits.
    for wrong in [second, Version::from_raw(-1), Version::from_raw(third.to_raw() ^ (1 << 32))] {
        for refused in [put(Expect::Version(wrong)), delete(Some(wrong)), check(Some(wrong))] {
            assert!(!applies(store, &refused).await, "at another version: {refused:?}");
        }
    }
    for accepted in [check(None), check(Some(third)), delete(Some(third)), put(Expect::Absent), delete(None)] {
        assert!(applies(store, &accepted).await, "{accepted:?}");
    }
    assert_eq!(get(&*pair.first, &key).await, None);
}

pub(super) async fn a_conflict_applies_nothing(pair: &Pair) {
    let (updated, deleted) = (pair.key("b-updated"), pair.key("d-deleted"));
    let version = pair.create(&updated, b"old").await;
    pair.create(&deleted, b"old").await;
    let elsewhere = Key::new(format!("{}.new", pair.directory), "k");
    // A backend may apply keys in their sorted order, so the failing one takes each place in it.
    for missing in ["a", "c", "e", "z"] {
        let mut transaction = Transaction::new();
        transaction
            .put(updated.clone(), Expect::Version(version), b"new".to_vec())
            .delete(deleted.clone(), None)
            .put(pair.key("f-created"), Expect::Absent, Vec::new())
            .put(elsewhere.clone(), Expect::Absent, Vec::new())
            .check(pair.key(missing), None);
        assert!(!applies(&*pair.first, &transaction).await);
    }
    assert_eq!(pair.names().await, ["b-updated", "d-deleted"]);
    assert_eq!(
        pair.second.read(&[updated, elsewhere]).await.unwrap(),
        [Some(Entry::new(b"old".into(), version)), None]
    );
}

pub(super) async fn a_listing_is_in_byte_order_and_of_one_directory(pair: &Pair) {
    assert_eq!(pair.names().await, [""; 0]);
    let neighbour = Key::new(format!("{}.x", pair.directory), "a");
    pair.create(&neighbour, b"").await;
    let sorted = ["10", "9", "A", "B", "a", "a-b", "a.b", "a_b", "ab", "zookeeper"];
    for name in sorted.iter().rev() {
        pair.create(&pair.key(name), b"").await;
    }
    assert_eq!(pair.names().await, sorted);
    applied(&*pair.first, Transaction::new().delete(neighbour, None)).await;
}

pub(super) async fn a_repeated_commit_conflicts_and_its_token_tells_why(pair: &Pair) {
    let head = pair.key("head");
    let version = pair.create(&head, b"start").await;
    let mut transaction = Transaction::new();
    transaction.put(head.clone(), Expect::Version(version), b"token".into());
    transaction.put(pair.key("log"), Expect::Absent, Vec::new());
    applied(&*pair.first, &transaction).await;
    assert!(!applies(&*pair.second, &transaction).await);
    assert_eq!(get(&*pair.second, &head).await.unwrap().value, b"token");
}

pub(super) async fn requests_at_the_limits_work(pair: &Pair) {
    let keys: Vec<_> = (0..MAX_KEYS).map(|index| pair.key(format!("{index:0MAX_NAME_BYTES$}"))).collect();
    let value = vec![1; MAX_COMMIT_BYTES / MAX_KEYS - MAX_NAME_BYTES - pair.directory.len()];
    let mut widest = Transaction::new();
    for key in &keys {
        widest.put(key.clone(), Expect::Absent, value.clone());
    }
    assert_eq!(applied(&*pair.first, &widest).await.len(), MAX_KEYS);

    // Together these are more than one ZooKeeper packet.
    let large = |index: usize| vec![index.to_le_bytes()[0]; MAX_VALUE_BYTES];
    for (index, key) in keys.iter().enumerate().take(6) {
        applied(&*pair.first, Transaction::new().put(key.clone(), Expect::Present, large(index))).await;
    }
    let read = pair.second.read(&keys).await.unwrap();
    assert_eq!(read.len(), MAX_KEYS);
    for (index, entry) in read.into_iter().enumerate() {
        assert!(entry.unwrap().value == if index < 6 { large(index) } else { value.clone() }, "value {index}");
    }
}

pub(super) async fn requests_past_the_limits_are_invalid(pair: &Pair) {
    let puts = |count: usize, bytes: usize| {
        let mut transaction = Transaction::new();
        for index in 0..count {
            transaction.put(pair.key(index), Expect::Absent, vec![0; bytes]);
        }
        transaction
    };
    let twice = puts(1, 0).check(pair.key(0), None).clone();
    for transaction in [puts(MAX_KEYS + 1, 0), puts(1, MAX_VALUE_BYTES + 1), puts(2, MAX_VALUE_BYTES), twice] {
        assert_eq!(pair.first.commit(&transaction).await.unwrap_err().kind(), StoreErrorKind::Invalid);
    }
    for part in ["", "..", "a/b", "a'b", "é", &"a".repeat(MAX_NAME_BYTES + 1)] {
        let errors = [
            pair.first.commit(Transaction::new().put(pair.key(part), Expect::Absent, Vec::new())).await.unwrap_err(),
            pair.first.read(&[pair.key(part)]).await.unwrap_err(),
            pair.first.list(part).await.unwrap_err(),
        ];
        assert_eq!(errors.map(|error| error.kind()), [StoreErrorKind::Invalid; 3], "{part:?}");
    }
    let too_many = vec![pair.key("k"); MAX_KEYS + 1];
    assert_eq!(pair.first.read(&too_many).await.unwrap_err().kind(), StoreErrorKind::Invalid);
    assert_eq!(pair.names().await, [""; 0]);
}
