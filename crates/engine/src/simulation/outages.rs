//! A target that is down, and what must not pass for one.

use std::ops::Range;
use std::time::Duration;

use tokio::time::sleep;
use winddown_core::ResourceError;

use super::api::Api;
use super::rig::Rig;
use super::work::{Work, millis, seconds, undisturbed, work};
use crate::lock::lock;
use crate::{Limits, TargetState};

const OUTAGE: Range<Duration> = Duration::from_millis(700)..Duration::from_millis(30_700);

fn with_outage(seed: u64, error: &ResourceError) -> Api {
    let error = error.clone();
    Api::new(seed, move |request| OUTAGE.contains(&request.at).then(|| error.clone()))
}

#[tokio::test(start_paused = true)]
async fn an_outage_fails_nothing_gets_few_calls_and_ends_at_full_speed() {
    let busy = ResourceError::overloaded("503");
    let errors = [
        ResourceError::unreachable("502"),
        ResourceError::unavailable("500"),
        busy.clone(),
        busy.with_retry_after(Some(seconds(2))),
    ];
    for (seed, error) in (0..).zip(&errors) {
        for work in [work(1000), work(1000).in_a_fleet()] {
            let (calm, api) = (undisturbed(seed, work).await, with_outage(seed, error));
            assert_eq!(work.run(seed, &api).await, [], "{error}");
            let most = if work.workers == 1 { 60 } else { 100 };
            assert!(
                (10..=most).contains(&api.refusals()),
                "{error}, {} workers: {} calls",
                work.workers,
                api.refusals()
            );
            let work_left = calm - OUTAGE.start;
            assert!(
                api.last_gone() < OUTAGE.end + seconds(4) + work_left,
                "{error}: {:?}, against {calm:?}",
                api.last_gone()
            );
        }
    }
    assert!(work(1000).run(0, &with_outage(0, &errors[0]).naive()).await.len() > 100);
}

#[tokio::test(start_paused = true)]
async fn an_outage_that_began_as_an_overload_leaves_the_limit_as_it_was() {
    let is_down = |at| (seconds(30)..seconds(60)).contains(&at);
    let api = Api::new(0, move |request| is_down(request.at).then(|| ResourceError::overloaded("503")));
    lock(&api.0).delete_time = seconds(1);
    work(2500).run(0, &api).await;
    assert_eq!([25, 60].map(|from| api.peak(seconds(from)..seconds(from + 5))), [64; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_target_that_turned_everyone_away_with_a_pause_is_tested_as_soon_as_that_ends() {
    for seed in 0..6 {
        let refusal = ResourceError::overloaded("429").with_retry_after(Some(seconds(1)));
        let api = Api::new(seed, move |request| (request.at < millis(500)).then(|| refusal.clone()));
        assert_eq!(work(20).run(seed, &api).await, []);
        let rows = lock(&api.0);
        let pause = rows.calls.windows(2).map(|pair| pair[1].0.at - pair[0].0.at).max().unwrap();
        assert!((seconds(1)..millis(1040)).contains(&pause), "seed {seed}: {pause:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lone_resource_outlasts_a_server_that_cannot_be_reached() {
    let from_the_start =
        |seed| Api::new(seed, |request| (request.at < seconds(60)).then(|| ResourceError::unreachable("refused")));
    let api = from_the_start(0);
    assert_eq!(work(1).run(0, &api).await, []);
    assert!(api.last_gone() < seconds(65));
    assert_eq!(work(1).run(0, &from_the_start(0).naive()).await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_target_that_stays_down_is_shown_and_fails_all_at_their_timeout() {
    let api = Api::new(0, |_| Some(ResourceError::unreachable("connection refused")));
    let (rig, began) = (Rig::new(0, api.clone()), tokio::time::Instant::now());
    let look = async {
        sleep(seconds(10)).await;
        rig.engine().find("0").await.unwrap().report().await.unwrap()
    };
    let (failures, report) = tokio::join!(Work { timeout: seconds(30), ..work(500) }.run_on(&rig), look);
    assert_eq!(report.targets[0].state, TargetState::Down);
    assert!(report.blockers[0].reason.starts_with("the target api is down since"), "{report:?}");
    assert_eq!(failures.iter().filter(|failure| failure.cause.contains("connection refused")).count(), 500);
    assert!((seconds(30)..seconds(36)).contains(&began.elapsed()), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn resources_that_always_answer_500_do_not_pass_for_an_outage() {
    for (seed, broken, rows) in [(0, 1, 1), (1, 1, 500), (2, 6, 500)] {
        let calm = undisturbed(seed, work(rows)).await;
        let api = Api::new(seed, move |request| (request.row < broken).then(|| ResourceError::unavailable("500")));
        let failures = work(rows).run(seed, &api).await;
        assert_eq!(failures.iter().filter(|failure| failure.cause == "gave up after 8 attempts: 500").count(), broken);
        assert!(rows == broken || api.last_gone() < calm + seconds(2), "{:?}, against {calm:?}", api.last_gone());
    }
}

#[tokio::test(start_paused = true)]
async fn an_api_that_fails_one_call_in_twenty_does_not_pass_for_an_outage() {
    let mut random = fastrand::Rng::with_seed(0);
    let api = Api::new(0, move |_| (random.u8(..20) == 0).then(|| ResourceError::unavailable("500")));
    assert_eq!(work(1000).run(0, &api).await, []);
    let in_time = undisturbed(0, work(1000)).await * 2;
    assert!(lock(&api.0).gone_at.values().filter(|at| **at < in_time).count() > 980, "{:?}", api.last_gone());
}

#[tokio::test(start_paused = true)]
async fn broken_resources_at_both_ends_of_a_stack_do_not_fail_those_between() {
    for seed in 0..10 {
        let is_broken = |row| !(10..490).contains(&row);
        let api = Api::new(seed, move |request| is_broken(request.row).then(|| ResourceError::unavailable("500")));
        assert_eq!(Work { timeout: seconds(30), ..work(500) }.run(seed, &api).await.len(), 20, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn under_a_rate_the_probes_of_accepted_deletes_notice_that_an_outage_has_ended() {
    for (seed, interval) in [(0, millis(100)), (1, seconds(2))] {
        let is_down = |at| (seconds(20)..seconds(40)).contains(&at);
        let api = Api::new(seed, move |request| is_down(request.at).then(|| ResourceError::unreachable("502")));
        lock(&api.0).endless = 0..5;
        let settle = async {
            sleep(seconds(30)).await;
            lock(&api.0).gone_at.extend((0..5).map(|row| (row, seconds(30))));
        };
        let work = Work { timeout: seconds(60), limits: Limits::new().with_start_interval(interval), ..work(5) };
        assert_eq!(tokio::join!(work.run(seed, &api), settle).0, []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_tests_a_target_that_is_down_without_waiting_for_a_slow_rate() {
    let is_down = |at| (seconds(610)..seconds(700)).contains(&at);
    let api = Api::new(0, move |request| is_down(request.at).then(|| ResourceError::unreachable("502")));
    lock(&api.0).endless = 0..3;
    let settle = async {
        sleep(seconds(650)).await;
        lock(&api.0).gone_at.extend((0..3).map(|row| (row, seconds(650))));
    };
    let work = Work { timeout: seconds(3600), limits: Limits::new().with_start_interval(seconds(300)), ..work(3) };
    assert_eq!(tokio::join!(work.run(0, &api), settle).0, []);
    assert!(api.count(|request, _| (seconds(700)..seconds(704)).contains(&request.at)) > 0);
}

#[tokio::test(start_paused = true)]
async fn workers_that_take_turns_under_a_rate_notice_that_an_outage_has_ended() {
    for (seed, interval) in [(0, millis(5)), (1, millis(300)), (2, seconds(2))] {
        let api = with_outage(seed, &ResourceError::unreachable("502"));
        let limits = Limits::new().with_concurrency(1).with_start_interval(interval);
        let work = Work { limits, stacks: 3, timeout: seconds(120), ..work(30) };
        assert_eq!(work.run_side_by_side(seed, &api).await.len(), 0, "{interval:?}");
        assert!(api.count(|request, _| (OUTAGE.end..OUTAGE.end + seconds(6)).contains(&request.at)) > 0);
    }
}

#[tokio::test(start_paused = true)]
async fn under_a_rate_probes_that_stay_broken_leave_trials_to_the_rest() {
    let is_refused = |at, row| at > seconds(25) && (at < seconds(40) || row < 40);
    let api = Api::new(0, move |call| is_refused(call.at, call.row).then(|| ResourceError::unreachable("502")));
    lock(&api.0).endless = 0..40;
    let work = Work { timeout: seconds(300), limits: Limits::new().with_start_interval(millis(500)), ..work(100) };
    assert_eq!(work.run(0, &api).await.len(), 40);
    assert!(api.last_gone() < seconds(90), "{:?}", api.last_gone());
}

/// With an even number of lanes that take turns, every second trial goes to the same ones.
#[tokio::test(start_paused = true)]
async fn broken_resources_at_the_front_of_two_stacks_do_not_fail_those_behind() {
    for seed in 0..6 {
        let is_broken = move |row: usize| row < 40 || row % 2 == seed as usize % 2;
        let api = Api::new(seed, move |request| is_broken(request.row).then(|| ResourceError::unreachable("502")));
        Work { stacks: 2, timeout: seconds(60), ..work(400) }.run(seed, &api).await;
        assert!(!lock(&api.0).gone_at.is_empty(), "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_that_an_earlier_release_wipes_from_the_store_is_soon_back_in_it() {
    let rig = Rig::new(0, with_outage(0, &ResourceError::unreachable("502")));
    let wipe = async {
        sleep(seconds(10)).await;
        let key = &rig.keys("targets/")[0];
        let mut ledger = rig.json(key);
        assert!(ledger.as_object_mut().unwrap().remove("health").unwrap()["silence"].is_object());
        rig.overwrite(key, ledger.to_string());
        sleep(seconds(1)).await;
        rig.engine().find("0").await.unwrap().report().await.unwrap().targets[0].state
    };
    assert_eq!(tokio::join!(work(1000).run_on(&rig), wipe), (Vec::new(), TargetState::Down));
}
