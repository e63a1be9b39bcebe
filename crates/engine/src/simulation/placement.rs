//! Which worker takes a lane, and what the others do meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use winddown_core::{Properties, ResourceError};

use super::api::Api;
use super::fake::{FakeType, spec};
use super::rig::{self, HOST, Rig};
use super::work::{SEEDS, Work, millis, seconds, work};
use crate::lock::lock;
use crate::{Engine, Limits, Options, PlanBuilder, ResourceSpec, Submit};

/// Its deletes outlast every case, so that the lanes stay open.
fn slow_rig(seed: u64) -> Rig {
    let api = Api::new(seed, |_| None);
    lock(&api.0).delete_time = seconds(60);
    Rig::new(seed, api)
}

async fn workers(rig: &Rig, count: usize) -> Vec<AbortOnDropHandle<()>> {
    let workers = (0..count).map(|_| rig.worker()).collect();
    sleep(millis(50)).await;
    workers
}

/// Submits a stack for each row.
async fn submit(rig: &Rig, submitter: &Engine, work: Work, rows: Range<usize>) {
    let submit = async |row| submitter.submit(&work.plan(rig, row, row..row + 1), Submit::new().detach(true)).await;
    join_all(rows.map(submit)).await.into_iter().for_each(|submission| drop(submission.unwrap()));
}

/// How many lanes each owner has, from the fewest to the most.
fn lanes_by_owner(rig: &Rig) -> Vec<usize> {
    let mut lanes = BTreeMap::<_, usize>::new();
    for key in rig.keys("work/") {
        rig.json(&key)["owner"].as_str().inspect(|owner| *lanes.entry((*owner).to_owned()).or_default() += 1);
    }
    let mut counts = Vec::from_iter(lanes.into_values());
    counts.sort_unstable();
    counts
}

#[tokio::test(start_paused = true)]
async fn a_target_s_lanes_go_to_as_many_workers_as_its_declared_concurrency_and_only_those_are_woken() {
    for (limits, width) in [(Limits::new(), 1), (Limits::new().with_concurrency(3), 3)] {
        let rig = slow_rig(0);
        let _workers = workers(&rig, 12).await;
        let registered = lock(&rig.world).store.keys.clone();
        submit(&rig, &rig.engine(), Work { limits, ..work(0) }, 0..60).await;
        sleep(millis(100)).await;
        let was_woken = |key: &&_| lock(&rig.world).store.keys[*key].version != registered[*key].version;
        let (woken, lanes) = (rig.keys("workers/").iter().filter(was_woken).count(), lanes_by_owner(&rig));
        assert_eq!((woken, lanes.len(), lanes.iter().sum()), (width, width, 60));
    }
}

#[tokio::test(start_paused = true)]
async fn one_submitters_targets_are_spread_evenly_and_each_stays_with_one_worker() {
    for seed in SEEDS {
        let rig = slow_rig(seed);
        let _workers = workers(&rig, 8).await;
        let submitter = rig.engine();
        for row in 0..128 {
            let mut builder = PlanBuilder::new(row.to_string(), &rig.registry, HOST);
            let spec = ResourceSpec::new("row", "row", Properties::new().with("row", &*row.to_string()));
            builder.resource(spec.target(format!("api-{}", row % 64))).unwrap();
            submitter.submit(&builder.build().unwrap(), Submit::new().detach(true)).await.unwrap();
        }
        sleep(seconds(1)).await;
        let mut targets_of = BTreeMap::<_, BTreeSet<_>>::new();
        for work in rig.keys("work/").iter().map(|key| rig.json(key)) {
            targets_of.entry(work["owner"].to_string()).or_default().insert(work["needs"]["affinity"].to_string());
        }
        let counts: Vec<_> = targets_of.values().map(BTreeSet::len).collect();
        assert!(counts.iter().sum::<usize>() == 64 && counts.iter().all(|count| *count <= 10), "{counts:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn small_lanes_with_no_shared_target_go_in_bursts_and_every_worker_gets_some() {
    let rig = Rig::new(0, FakeType::default());
    let (_workers, submitter) = (workers(&rig, 4).await, rig.engine());
    let submit = async |number: usize| {
        let mut builder = PlanBuilder::new(number.to_string(), &rig.registry, HOST);
        builder.resource(spec("a").start_delay(seconds(600))).unwrap();
        submitter.submit(&builder.build().unwrap(), Submit::new().detach(true)).await.unwrap();
    };
    for burst in 0..16 {
        join_all((0..10).map(|number| submit(burst * 10 + number))).await;
        sleep(seconds(1)).await;
    }
    let lanes = lanes_by_owner(&rig);
    assert!(lanes.len() == 4 && lanes.iter().all(|count| count % 10 == 0), "{lanes:?}");
}

#[tokio::test(start_paused = true)]
async fn a_lane_that_its_first_worker_does_not_take_goes_to_another() {
    let rig = slow_rig(0);
    let links = [rig.link(), rig.link()];
    let _workers = links.each_ref().map(|link| rig::work(rig.engine_on(link, &rig.registry, Options::new(HOST))));
    sleep(millis(50)).await;
    let submitter = rig.engine();
    submit(&rig, &submitter, work(0), 0..1).await;
    sleep(millis(100)).await;
    let first = rig.json(&rig.keys("work/")[0])["owner"].clone();
    let link = links.iter().find(|link| lock(&link.state).session.as_ref().is_some_and(|id| first == id.as_str()));
    lock(&link.unwrap().state).stalled_until = Some(Instant::now() + seconds(60));

    submit(&rig, &submitter, work(0), 1..2).await;
    sleep(millis(900)).await;
    assert_eq!(lanes_by_owner(&rig), [1]);
    sleep(seconds(1)).await;
    assert_eq!(lanes_by_owner(&rig), [1, 1]);
}

#[tokio::test(start_paused = true)]
async fn what_one_worker_has_no_room_for_goes_to_another() {
    let rig = slow_rig(0);
    let _workers = workers(&rig, 2).await;
    submit(&rig, &rig.engine(), work(0), 0..1050).await;
    sleep(seconds(2)).await;
    assert_eq!(lanes_by_owner(&rig), [26, 1024]);
}

#[tokio::test(start_paused = true)]
async fn an_idle_fleet_scans_about_four_times_a_second_at_any_size() {
    const WATCHED: Duration = seconds(60);
    for size in [2, 40] {
        let rig = slow_rig(0);
        let _workers = workers(&rig, size).await;
        sleep(seconds(20)).await;
        let before = lock(&rig.world).store.scans;
        sleep(WATCHED).await;
        let rate = (lock(&rig.world).store.scans - before) as f64 / WATCHED.as_secs_f64();
        assert!((3.0..5.0).contains(&rate), "{size} workers: {rate}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_of_submissions_wakes_its_worker_rarely_and_makes_it_scan_for_none() {
    let rig = slow_rig(0);
    // So many scan so rarely that none of them would find a lane in time.
    let (_workers, submitter) = (workers(&rig, 40).await, rig.engine());
    let (began, scans) = (Instant::now(), lock(&rig.world).store.scans);
    for row in 0..60 {
        submit(&rig, &submitter, work(0), row..row + 1).await;
    }
    let took = began.elapsed();
    sleep(millis(100)).await;
    let wakings: i64 = rig.keys("workers/").iter().map(|key| lock(&rig.world).store.keys[key].version.to_raw()).sum();
    let scans = lock(&rig.world).store.scans - scans;
    assert_eq!(lanes_by_owner(&rig), [60]);
    assert!(wakings as u128 <= took.as_millis() / 50 + 3 && scans <= 4, "{wakings} and {scans}, in {took:?}");
}

#[tokio::test(start_paused = true)]
async fn no_summons_is_lost_when_submitters_close_at_once_or_overwrite_each_other_s() {
    for (seed, submitters) in SEEDS.flat_map(|seed| [(seed, 1), (seed, 4)]) {
        let rig = slow_rig(seed);
        let _workers = workers(&rig, 40).await;
        let submit_and_close = async |first: usize| {
            let link = rig.link();
            let submitter = rig.engine_on(&link, &rig.registry, Options::new(HOST));
            for row in first..first + 5 {
                submit(&rig, &submitter, work(0), row..row + 1).await;
            }
            submitter.close().await;
            lock(&link.state).is_crashed = true;
        };
        join_all((0..submitters).map(|number| submit_and_close(number * 5))).await;
        sleep(millis(150)).await;
        assert_eq!(lanes_by_owner(&rig), [submitters * 5], "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lane_that_is_opened_again_before_its_worker_has_heard_that_it_ended_is_taken_at_once() {
    let mut refusal = Some(ResourceError::give_up("403"));
    let rig = Rig::new(0, Api::new(0, move |_| refusal.take()));
    let slow_worker = |_| {
        let link = rig.link();
        lock(&link.state).answer_delay = Some(millis(300));
        rig::work(rig.engine_on(&link, &rig.registry, Options::new(HOST)))
    };
    let (_workers, submitter) = (Vec::from_iter((0..40).map(slow_worker)), rig.engine());
    sleep(seconds(5)).await;
    submit(&rig, &submitter, work(0), 0..1).await;
    let teardown = submitter.find("0").await.unwrap();
    while teardown.summary().await.unwrap().ended.is_none() {}
    teardown.retry().await.unwrap();
    sleep(millis(400)).await;
    assert_eq!(lanes_by_owner(&rig), [1]);
}
