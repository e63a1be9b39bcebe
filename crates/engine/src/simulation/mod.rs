//! Runs the real engine on paused time, against a store and resources that fail at random, and
//! checks the invariants at every call and commit.
//!
//! `WINDDOWN_SIMULATION_SEEDS=7..8` replays one seed, and a wider range searches further.

mod api;
mod closing;
mod damage;
mod fake;
mod held;
mod holding;
mod late_commit;
mod library;
mod lifecycle;
mod limits;
mod outages;
mod pacing;
mod placement;
mod resource;
mod rig;
mod scenario;
mod sizes;
mod store;
mod work;
mod world;

use scenario::Scenario;
use store::Sabotage;

use crate::lock::lock;

fn run(seed: u64, has_faults: bool, sabotage: Sabotage) -> world::Shared {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(Scenario::run(seed, has_faults, sabotage))
}

fn violations(seed: u64, has_faults: bool, sabotage: Sabotage) -> Vec<String> {
    lock(&run(seed, has_faults, sabotage)).violations.clone()
}

fn check_seeds(count: u64, has_faults: bool) {
    let asked = std::env::var("WINDDOWN_SIMULATION_SEEDS").ok().map(|range| {
        let (from, to) = range.split_once("..").expect("write the seeds as FROM..TO");
        from.parse().unwrap()..to.parse().unwrap()
    });
    for seed in asked.unwrap_or(0..count) {
        let violations = std::panic::catch_unwind(|| violations(seed, has_faults, Sabotage::None));
        let violations = violations.unwrap_or_else(|_| vec!["it panicked".into()]);
        assert!(violations.is_empty(), "WINDDOWN_SIMULATION_SEEDS={seed}..{}: {}", seed + 1, violations.join("\n"));
    }
}

fn is_caught(sabotage: Sabotage, invariant: &str) -> bool {
    (0..200).any(|seed| violations(seed, true, sabotage).iter().any(|violation| violation.starts_with(invariant)))
}

#[test]
fn the_invariants_hold_through_crashes_lost_replies_and_overload() {
    check_seeds(40, true);
}

#[test]
fn without_faults_two_deletes_of_one_stack_delete_each_resource_once() {
    check_seeds(20, false);
}

#[test]
fn a_seed_replays_call_for_call() {
    // Every call to the store draws its latency from here.
    let last_draw = |seed| lock(&run(seed, true, Sabotage::None)).random.get_seed();
    (0..8).for_each(|seed| assert_eq!(last_draw(seed), last_draw(seed), "seed {seed}"));
}

#[test]
fn a_broken_fence_is_caught() {
    assert!(is_caught(Sabotage::Fence, "invariant 3"));
}

#[test]
fn a_broken_rate_is_caught() {
    assert!(is_caught(Sabotage::Rate, "rate"));
}

#[test]
fn a_delete_that_hits_a_successor_is_caught() {
    assert!(is_caught(Sabotage::Identity, "successor"));
}

#[test]
fn a_preparation_that_is_not_undone_is_caught() {
    assert!(is_caught(Sabotage::Release, "release"));
}

#[test]
fn a_broken_limit_is_caught() {
    assert!(is_caught(Sabotage::Limit, "invariant 4"));
}
