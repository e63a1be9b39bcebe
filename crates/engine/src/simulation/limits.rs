//! How a target's limit moves, what counts against it, and who gets a turn.

use tokio::time::{Instant, sleep};
use winddown_core::ResourceError;

use super::api::Api;
use super::rig::Rig;
use super::work::{SEEDS, Work, millis, seconds, work};
use crate::Limits;
use crate::lock::lock;

#[tokio::test(start_paused = true)]
async fn an_undeclared_limit_starts_at_4_and_grows_to_64_more_slowly_beyond_16() {
    let api = Api::new(0, |_| None);
    lock(&api.0).delete_time = seconds(1);
    work(2000).run(0, &api).await;
    let peak_until = |time| api.peak(millis(0)..millis(time));
    let peaks = [700, 3500, 6000, 30_000].map(peak_until);
    assert!(matches!(peaks, [4, 14..=20, 20..=40, 64]), "{peaks:?}");
}

#[tokio::test(start_paused = true)]
async fn an_overload_halves_even_a_declared_limit_which_then_grows_back() {
    let mut refusal = Some(ResourceError::overloaded("503"));
    let api = Api::new(0, move |request| refusal.take_if(|_| request.at > seconds(5) && request.is_delete));
    lock(&api.0).delete_time = seconds(1);
    Work { limits: Limits::new().with_concurrency(16), ..work(600) }.run(0, &api).await;
    let peaks = [0..5, 6..7, 20..60].map(|time| api.peak(seconds(time.start)..seconds(time.end)));
    assert!(matches!(peaks, [16, 8..=10, 16]), "{peaks:?}");
}

#[tokio::test(start_paused = true)]
async fn after_a_second_pause_the_limit_grows_only_slowly_for_a_minute() {
    let mut pauses = vec![seconds(6), seconds(3)];
    let api = Api::new(0, move |request| {
        let is_due = pauses.pop_if(|at| request.at > *at).is_some();
        is_due.then(|| ResourceError::overloaded("429").with_retry_after(Some(seconds(1))))
    });
    lock(&api.0).delete_time = seconds(1);
    work(4000).run(0, &api).await;
    let peaks = [8..12, 12..60, 60..130].map(|time| api.peak(seconds(time.start)..seconds(time.end)));
    assert!(peaks[1] <= peaks[0] + 1 && peaks[2] > peaks[0] * 3, "{peaks:?}");
}

#[tokio::test(start_paused = true)]
async fn what_is_in_use_leaves_the_limit_as_it_is() {
    let api = Api::new(0, |request| (request.is_delete && request.row < 16).then(|| ResourceError::blocked("in use")));
    lock(&api.0).delete_time = seconds(1);
    Work { limits: Limits::new().with_concurrency(16), timeout: seconds(10), ..work(48) }.run(0, &api).await;
    assert_eq!(api.peak(millis(0)..millis(700)), 16);
}

#[tokio::test(start_paused = true)]
async fn accepted_deletes_that_never_settle_hold_up_nothing_unless_a_limit_is_declared() {
    let gone_in_time = async |endless, is_naive, limits| {
        let api = Api::new(0, |_| None);
        lock(&api.0).endless = 0..endless;
        lock(&api.0).is_naive = is_naive;
        Work { timeout: seconds(60), limits, ..work(endless + 100) }.run(0, &api).await;
        lock(&api.0).gone_at.values().filter(|at| **at < seconds(30)).count()
    };
    assert_eq!(gone_in_time(4, false, Limits::new()).await, 100);
    assert_eq!(gone_in_time(100, false, Limits::new()).await, 100);
    assert_eq!(gone_in_time(4, true, Limits::new()).await, 0);
    assert_eq!(gone_in_time(4, false, Limits::new().with_concurrency(4)).await, 0);
}

#[tokio::test(start_paused = true)]
async fn the_probes_of_accepted_deletes_keep_the_limit_and_share_their_own_lane_s_turns() {
    const ENDLESS: usize = 1000;
    let api = Api::new(0, |_| None);
    (lock(&api.0).endless, lock(&api.0).probe_time) = (0..ENDLESS, millis(500));
    let rig = Rig::new(0, api.clone());
    let (engine, endless) = (rig.engine(), work(0).plan(&rig, 0, 0..ENDLESS));
    let others = async {
        while api.count(|request, _| request.is_delete) < ENDLESS {
            sleep(seconds(1)).await;
        }
        sleep(seconds(10)).await;
        let began = Instant::now();
        assert!(engine.run(&work(0).plan(&rig, 1, ENDLESS..ENDLESS + 100)).await.unwrap().is_success());
        began.elapsed()
    };
    let took = tokio::select! {
        _ = engine.run(&endless) => panic!("the others were held up for ten minutes"),
        took = others => took,
    };
    let most_probes = lock(&api.0).most_probes;
    assert_eq!(api.count(|request, _| request.is_delete && request.at > seconds(300)), 0);
    assert!(took < seconds(5) && most_probes == 64, "{took:?}, with {most_probes} probes at once");
}

#[tokio::test(start_paused = true)]
async fn a_big_teardown_starves_no_small_one_in_its_own_worker_or_in_another() {
    for is_same_worker in [true, false] {
        let api = Api::new(0, |_| None);
        let (rig, work) = (Rig::new(0, api.clone()), Work { limits: Limits::new().with_concurrency(1), ..work(0) });
        let (engine, other, big) = (rig.engine(), rig.engine(), work.plan(&rig, 0, 0..500));
        let small = async {
            sleep(seconds(1)).await;
            if is_same_worker { &engine } else { &other }.run(&work.plan(&rig, 1, 500..502)).await.unwrap()
        };
        assert!(tokio::join!(engine.run(&big), small).1.is_success());
        let gone_at = lock(&api.0).gone_at[&501];
        assert!(gone_at < seconds(3) && api.peak(seconds(0)..seconds(600)) == 1, "{gone_at:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn workers_whose_start_times_passed_during_a_pause_do_not_all_start_at_its_end() {
    for seed in SEEDS {
        let mut refusal = Some(ResourceError::overloaded("429").with_retry_after(Some(seconds(30))));
        let api = Api::new(seed, move |request| refusal.take_if(|_| request.is_delete && request.at > seconds(5)));
        let limits = Limits::new().with_concurrency(48).with_start_interval(seconds(1));
        assert_eq!(Work { limits, ..work(40).in_a_fleet() }.run(seed, &api).await, []);
        let rows = lock(&api.0);
        let deletes = Vec::from_iter(rows.calls.iter().filter(|(call, _)| call.is_delete).map(|(call, _)| call.at));
        let shortest = deletes.windows(2).map(|pair| pair[1] - pair[0]).min().unwrap();
        assert!(shortest > millis(850), "seed {seed}: {shortest:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_start_time_that_passed_while_the_limit_was_full_costs_no_further_wait() {
    for stacks in [1, 2] {
        let api = Api::new(0, |_| None);
        lock(&api.0).delete_time = seconds(15);
        let limits = Limits::new().with_concurrency(1).with_start_interval(seconds(10));
        assert_eq!(Work { limits, stacks, ..work(20) }.run_side_by_side(0, &api).await, []);
        assert!(api.last_gone() < seconds(20 * 16), "{stacks} stacks: {:?}", api.last_gone());
    }
}
