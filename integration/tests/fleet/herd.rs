//! Many workers, many stacks, and one row that tolerates no overlap.

use std::time::Duration;

use futures::StreamExt;
use winddown_core::Properties;
use winddown_engine::{Engine, Limits, Options, PlanBuilder, ResourceSpec, State, Submit};
use winddown_integration::{Api, eventually};
use winddown_resources::{Settings, registry};

use crate::rig::operator::{LONG_TTL, Operator};
use crate::rig::{Store, on_both_stores, open};

/// The benchmark has 168.
const WORKERS: usize = 24;
const STACKS: usize = 300;
const HOST: &str = "herd";

on_both_stores!(a_contended_row_gets_about_one_call_for_each_stack);

async fn a_contended_row_gets_about_one_call_for_each_stack(store: Store) {
    let operator = Operator::new(&store.url());
    operator.sandbox.configure(&format!("host = {HOST:?}\n"));
    let workers = futures::stream::iter(0..WORKERS).map(|_| operator.worker(LONG_TTL));
    let _workers: Vec<_> = workers.buffer_unordered(4).collect().await;
    // Commands could not submit fast enough to make the stacks compete.
    let submitter = Engine::new(open(&store.url()).await, registry(&Settings::new()), Options::new(HOST));

    let declared = stampede(&submitter, "declared", Limits::new().with_concurrency(1)).await;
    assert_eq!((declared.deletes().len(), declared.peak_overlap()), (STACKS, 1));

    let undeclared = stampede(&submitter, "undeclared", Limits::new()).await;
    assert!(undeclared.deletes().len() <= 2 * STACKS, "{} DELETEs", undeclared.deletes().len());
}

/// Holds the first DELETEs until every stack is in.
async fn stampede(submitter: &Engine, target: &str, limits: Limits) -> Api {
    let api = Api::builder().latency(Duration::from_millis(5)).contended("/").start();
    api.hold_deletes_after(0);
    let registry = registry(&Settings::new());
    let submit = async |index| {
        let path = format!("/deployments/{index}");
        let mut stack = PlanBuilder::new(format!("{target}-{index}"), &registry, HOST);
        stack.target(target, limits);
        let properties = Properties::new().with("url", api.url(&path));
        stack.resource(ResourceSpec::new("deployment", "http", properties).target(target)).unwrap();
        api.add([path]);
        let plan = stack.build().unwrap();
        eventually("a submission", || async { submitter.submit(&plan, Submit::new().detach(true)).await.is_ok() })
            .await;
    };
    futures::stream::iter(0..STACKS).for_each_concurrent(32, submit).await;
    api.release();

    // Each step has a deadline of its own, so a busy machine fails this only if nothing moves.
    for left in (0..STACKS).step_by(30).rev() {
        eventually("more rows to go", || async { api.remaining().len() <= left }).await;
    }
    let are_complete = || async {
        let teardowns = submitter.list().await.unwrap_or_default();
        teardowns.len() >= STACKS && teardowns.iter().all(|teardown| teardown.state == State::Complete)
    };
    eventually("every teardown to complete", are_complete).await;
    api
}
