//! The stores themselves, without the engine.

mod outages;
mod postgres;
mod zookeeper;

use futures::future::join_all;
use winddown_core::store::{Commit, CoordinationStore, Expect, Key, StoreError, Transaction};
use winddown_store::conformance;

use crate::rig::{Store, on_both_stores, open};

on_both_stores!(many_workers_may_make_the_store_at_once);

async fn many_workers_may_make_the_store_at_once(store: Store) {
    let url = store.url();
    let workers = join_all((0..12).map(|_| open(&url))).await;
    for (index, worker) in workers.iter().enumerate() {
        create(&**worker, "workers", &index.to_string(), 0).await.unwrap();
    }
    assert_eq!(workers[0].list("workers").await.unwrap().len(), workers.len());
}

async fn conforms(first_url: &str, second_url: &str) {
    let (first, second) = tokio::join!(open(first_url), open(second_url));
    conformance::run(first.clone(), second.clone()).await;
    conformance::hints_arrive(first, second).await;
}

async fn create(
    store: &dyn CoordinationStore,
    directory: &str,
    name: &str,
    bytes: usize,
) -> Result<Commit, StoreError> {
    store.commit(Transaction::new().put(Key::new(directory, name), Expect::Absent, vec![7; bytes])).await
}

async fn refusal(url: &str) -> StoreError {
    winddown_store::open(url).await.err().expect("the store should not have opened")
}
