//! Many workers, many stacks, and one row that tolerates no overlap.

use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use serde_json::{Value, json};
use winddown_integration::{Api, eventually};

use crate::rig::operator::{LONG_TTL, Operator};
use crate::rig::{Store, on_both_stores};

/// The benchmark has 168.
const WORKERS: usize = 24;
const STACKS: usize = 300;

on_both_stores!(a_contended_row_gets_about_one_call_for_each_stack);

async fn a_contended_row_gets_about_one_call_for_each_stack(store: Store) {
    let operator = Operator::new(&store.url());
    let _workers = join_all((0..WORKERS).map(|_| operator.worker(LONG_TTL))).await;

    let declared = stampede(&operator, "declared", Some(json!({"concurrency": 1}))).await;
    assert_eq!((declared.deletes().len(), declared.peak_overlap()), (STACKS, 1));

    let undeclared = stampede(&operator, "undeclared", None).await;
    assert!(undeclared.deletes().len() <= 2 * STACKS, "{} DELETEs", undeclared.deletes().len());
}

/// Holds the first DELETE until every stack is in, so that all of them compete.
async fn stampede(operator: &Operator, target: &str, limits: Option<Value>) -> Api {
    let api = Api::builder().latency(Duration::from_millis(5)).contended("/").start();
    api.add((0..STACKS).map(|index| format!("/deployments/{index}")));
    api.hold_deletes_after(0);
    let stack = |index| {
        let mut stack = json!({
            "name": format!("{target}-{index}"),
            "resources": {"deployment": {"type": "http", "url": api.url(&format!("/deployments/{index}"))}},
        });
        if let Some(limits) = &limits {
            stack["targets"] = json!({target: limits});
            stack["resources"]["deployment"]["target"] = target.into();
        }
        stack
    };
    let submit = |stack| async move { drop(operator.detach(&stack).await) };
    futures::stream::iter((0..STACKS).map(stack)).for_each_concurrent(4, submit).await;
    api.release();

    eventually("every row to go", || async { api.remaining().is_empty() }).await;
    let all_complete = || async {
        let status = operator.run(&["status", "--json"]).await.success();
        let teardowns = status.json()["teardowns"].as_array().unwrap().clone();
        teardowns.len() >= STACKS && teardowns.iter().all(|teardown| teardown["state"] == "complete")
    };
    eventually("every teardown to complete", all_complete).await;
    api
}
