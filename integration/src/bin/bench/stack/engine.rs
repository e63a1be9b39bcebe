//! What the engine and the store cost, on resources that do nothing.

use std::time::Instant;

use winddown_integration::Sandbox;
use winddown_integration::measure::{Bench, Cost, Table};

use super::{delete, median_of};

fn group(size: usize) -> String {
    format!("resources: {{all: {{type: none, count: {size}}}}}")
}

/// Layers of a hundredth of the whole, in which each resource depends on two of the next layer.
fn layers(size: usize) -> String {
    let width = size / 100;
    let resource = |index: usize| match (index / width + 1) * width {
        next if next < size => format!(
            "  r{index}: {{type: none, depends_on: [r{}, r{}]}}\n",
            index + width,
            next + (index * 7 + 1) % width
        ),
        _ => format!("  r{index}: {{type: none}}\n"),
    };
    format!("resources:\n{}", (0..size).map(resource).collect::<String>())
}

fn rate(resources: usize, cost: Cost) -> String {
    format!("{:.0} a second", resources as f64 / cost.wall.as_secs_f64())
}

pub(super) fn no_ops(bench: &Bench) {
    let size = bench.size(100_000, 1000);
    let cost = median_of(bench, || delete(&group(size), size));
    Table::new(format!("{size} no-ops on SQLite")).row("winddown-stack", cost, rate(size, cost)).print();
}

pub(super) fn scaling(bench: &Bench) {
    for (shape, stack) in [("a group", group as fn(usize) -> String), ("a layered graph", layers)] {
        let mut table = Table::new(format!("Ten times the no-ops, as {shape}"));
        let [small, large] = [1, 10].map(|times| times * bench.size(100_000, 200));
        let (small_stack, large_stack) = (stack(small), stack(large));
        // In alternation, because the machine's speed drifts.
        let round = |_| (delete(&small_stack, small), delete(&large_stack, large));
        let (small_costs, large_costs): (Vec<_>, Vec<_>) = (0..bench.size(7, 1)).map(round).unzip();
        for (size, cost) in [(small, Cost::median(small_costs)), (large, Cost::median(large_costs))] {
            table.row(size, cost, rate(size, cost));
        }
        table.print();
    }
}

pub(super) fn chain(bench: &Bench) {
    let length = bench.size(1000, 20);
    let links = (1..length).map(|link| format!("  r{link}: {{type: none, depends_on: r{}}}\n", link - 1));
    let stack = format!("resources:\n  r0: {{type: none}}\n{}", links.collect::<String>());
    // In alternation, because a disk's speed drifts.
    let (bare, ours): (Vec<_>, Vec<_>) =
        (0..bench.size(9, 1)).map(|_| (bare_commits(length), delete(&stack, length))).unzip();
    Table::new(format!("A chain of {length}"))
        .row("bare durable commits", Cost::median(bare), "one row each, WAL, synchronous = FULL")
        .row("winddown-stack", Cost::median(ours), "")
        .print();
}

fn bare_commits(count: usize) -> Cost {
    let (sandbox, began) = (Sandbox::new(), Instant::now());
    let database = rusqlite::Connection::open(sandbox.path("bare.db")).unwrap();
    database
        .execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE log (entry INTEGER PRIMARY KEY)",
        )
        .unwrap();
    let mut insert = database.prepare("INSERT INTO log DEFAULT VALUES").unwrap();
    for _ in 0..count {
        insert.execute([]).unwrap();
    }
    began.elapsed().into()
}
