//! Pacing in one process.

use winddown_integration::measure::{Bench, Cost, Table};
use winddown_integration::{Api, Sandbox};

use super::herd::rows;
use super::{delete, median_of};
use crate::troubled_apis::{Outage, TokenBucket};

pub(super) async fn outage(bench: &Bench) {
    let outage = Outage::new(bench, "one process");
    let count = outage.deletes;
    outage.measure(async |api: &Api| delete(&rows(api, count, ""), count)).await;
}

pub(super) async fn token_bucket(bench: &Bench) {
    let mut bucket = TokenBucket::beside_curl(bench).await;
    let count = bucket.deletes;
    bucket.measure("winddown-stack, nothing declared", async |api: &Api| delete(&rows(api, count, ""), count)).await;
    bucket.table.print();
}

pub(super) fn many_targets(bench: &Bench) {
    let mut table = Table::new("Planning a stack with as many undeclared targets as declared ones");
    for count in bench.size([500, 5000], [2, 20]) {
        let mut random = fastrand::Rng::with_seed(0);
        let mut name = || std::iter::repeat_with(|| random.lowercase()).take(16).collect::<String>();
        let declared: Vec<_> = (0..count).map(|_| name()).collect();
        let targets: String = declared.iter().map(|name| format!("  {name}: {{concurrency: 1}}\n")).collect();
        let used = declared.into_iter().chain((0..count).map(|_| name()));
        let resources: String = used.map(|name| format!("  {name}: {{type: none, target: {name}}}\n")).collect();
        let sandbox = Sandbox::new();
        sandbox.write("stack.yaml", format!("targets:\n{targets}resources:\n{resources}"));
        let plan = || Cost::of(sandbox.command("winddown-stack", &["plan", "stack.yaml"]).as_std_mut()).0;
        table.row(format!("{count} of each"), median_of(bench, plan), "");
    }
    table.print();
}
