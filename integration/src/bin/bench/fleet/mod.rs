//! Benchmarks of the fleet, on a Postgres and a single ZooKeeper that both sync every commit.

mod idle;
mod scaling;
mod servers;
mod takeover;
mod targets;
mod throughput;

use winddown_integration::measure::Bench;

use self::servers::Servers;

pub(crate) async fn run(bench: &Bench) {
    let servers = Servers::new(bench);
    if bench.wants("fleet/no-ops") {
        throughput::no_ops(bench, &servers).await;
    }
    if bench.wants("fleet/stacks") {
        throughput::small_stacks(bench, &servers).await;
    }
    if bench.wants("fleet/limit") {
        targets::shared_limit(bench, &servers).await;
    }
    if bench.wants("fleet/herd") {
        targets::herd(bench, &servers).await;
    }
    if bench.wants("fleet/outage") {
        targets::outage(bench, &servers).await;
    }
    if bench.wants("fleet/token-bucket") {
        targets::token_bucket(bench, &servers).await;
    }
    if bench.wants("fleet/scaling") {
        scaling::many_targets(bench, &servers).await;
    }
    if bench.wants("fleet/takeover") {
        takeover::after_kill(bench, &servers).await;
    }
    if bench.wants("fleet/idle") {
        idle::load(bench, &servers).await;
    }
}
