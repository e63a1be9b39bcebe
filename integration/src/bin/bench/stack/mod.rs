//! Benchmarks of `winddown-stack` on the embedded store.

mod chart;
mod engine;
mod finding;
mod herd;
mod pacing;

use serde_json::Value;
use winddown_integration::Sandbox;
use winddown_integration::measure::{Bench, Cost};

pub(crate) async fn run(bench: &Bench) {
    if bench.wants("stack/no-ops") {
        engine::no_ops(bench);
    }
    if bench.wants("stack/scaling") {
        engine::scaling(bench);
    }
    if bench.wants("stack/matches") {
        finding::matches(bench);
    }
    if bench.wants("stack/chain") {
        engine::chain(bench);
    }
    if bench.wants("stack/http") {
        herd::limited_target(bench);
    }
    if bench.wants("stack/herd") {
        herd::contended_row(bench).await;
    }
    if bench.wants("stack/outage") {
        pacing::outage(bench).await;
    }
    if bench.wants("stack/token-bucket") {
        pacing::token_bucket(bench).await;
    }
    if bench.wants("stack/targets") {
        pacing::many_targets(bench);
    }
}

/// Deletes a stack of `resources` resources on a new store, start-up and planning included.
fn delete(stack: &str, resources: usize) -> Cost {
    let sandbox = Sandbox::new();
    sandbox.write("stack.yaml", stack);
    let (cost, report) =
        Cost::of(sandbox.command("winddown-stack", &["delete", "stack.yaml", "--yes", "--json"]).as_std_mut());
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["counts"]["gone"], resources);
    cost
}

fn median_of(bench: &Bench, round: impl FnMut() -> Cost) -> Cost {
    Cost::median(std::iter::repeat_with(round).take(bench.size(5, 1)))
}
