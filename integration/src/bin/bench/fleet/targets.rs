//! A target's limit and its troubles, shared by a fleet.

use std::time::Duration;

use winddown_core::Properties;
use winddown_engine::{Limits, PlanBuilder, ResourceSpec};
use winddown_integration::Api;
use winddown_integration::measure::{Bench, Cost, Table};

use super::servers::{BACKENDS, Backend, Fleet, Servers};
use crate::troubled_apis::{Outage, TokenBucket};

/// Deletes `stacks` times `rows` rows of `api`, with the target's concurrency declared or not.
async fn delete_rows(fleet: &Fleet, api: &Api, stacks: usize, rows: usize, concurrency: Option<u32>) -> Cost {
    let fill = |index, stack: &mut PlanBuilder<'_>| {
        stack.target("api", concurrency.map_or(Limits::new(), |limit| Limits::new().with_concurrency(limit)));
        for row in 0..rows {
            let path = format!("/{index}/{row}");
            let properties = Properties::new().with("url", api.url(&path));
            stack.resource(ResourceSpec::new(format!("row-{row}"), "http", properties).target("api")).unwrap();
            api.add([path]);
        }
    };
    let cost = fleet.tear_down(&fleet.plans(stacks, fill)).await;
    assert_eq!(api.remaining(), [""; 0]);
    cost
}

pub(super) async fn shared_limit(bench: &Bench, servers: &Servers) {
    const LIMIT: u32 = 8;
    const LATENCY: Duration = Duration::from_millis(20);
    let (workers, stacks, rows) = bench.size((24, 100, 20), (2, 4, 4));
    let title =
        format!("{} HTTP deletes of 20 ms in {stacks} stacks, {LIMIT} at once, on {workers} workers", stacks * rows);
    let mut table = Table::new(title);
    table.row("The bound", LATENCY * (stacks * rows) as u32 / LIMIT, "");
    for backend in BACKENDS {
        let (mut costs, mut overlap) = (Vec::new(), 0);
        for _ in 0..bench.size(3, 1) {
            let fleet = Fleet::start(&servers.new_store(backend).await, workers).await;
            let api = Api::builder().latency(LATENCY).start();
            costs.push(delete_rows(&fleet, &api, stacks, rows, Some(LIMIT)).await);
            overlap = overlap.max(api.peak_overlap());
        }
        table.row(format!("{backend:?}"), Cost::median(costs), format!("at most {overlap} at once"));
    }
    table.print();
}

pub(super) async fn herd(bench: &Bench, servers: &Servers) {
    const LATENCY: Duration = Duration::from_millis(10);
    let (workers, stacks) = bench.size((168, 300), (3, 6));
    let mut table = Table::new(format!("{stacks} stacks on one contended row of 10 ms, on {workers} workers"));
    table.row("The bound", LATENCY * stacks as u32, format!("{stacks} DELETEs"));
    for backend in BACKENDS {
        for (concurrency, declared) in [(Some(1), "concurrency: 1"), (None, "nothing declared")] {
            let fleet = Fleet::start(&servers.new_store(backend).await, workers).await;
            let api = Api::builder().latency(LATENCY).contended("/").start();
            let cost = delete_rows(&fleet, &api, stacks, 1, concurrency).await;
            let note = format!("{} DELETEs, at most {} at once", api.deletes().len(), api.peak_overlap());
            table.row(format!("{backend:?}, {declared}"), cost, note);
        }
    }
    table.print();
}

/// Deletes `count` rows in ten stacks on a new fleet, with nothing declared.
async fn delete_in_a_fleet(bench: &Bench, servers: &Servers, backend: Backend, api: &Api, count: usize) -> Cost {
    const STACKS: usize = 10;
    let fleet = Fleet::start(&servers.new_store(backend).await, bench.size(8, 2)).await;
    delete_rows(&fleet, api, STACKS, count / STACKS, None).await
}

pub(super) async fn outage(bench: &Bench, servers: &Servers) {
    for backend in BACKENDS {
        let outage = Outage::new(bench, &format!("a fleet on {backend:?}"));
        let count = outage.deletes;
        outage.measure(async |api: &Api| delete_in_a_fleet(bench, servers, backend, api, count).await).await;
    }
}

pub(super) async fn token_bucket(bench: &Bench, servers: &Servers) {
    let mut bucket = TokenBucket::beside_curl(bench).await;
    let count = bucket.deletes;
    for backend in BACKENDS {
        let delete = async |api: &Api| delete_in_a_fleet(bench, servers, backend, api, count).await;
        bucket.measure(&format!("A fleet on {backend:?}, nothing declared"), delete).await;
    }
    bucket.table.print();
}
