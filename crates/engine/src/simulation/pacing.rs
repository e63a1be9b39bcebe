//! Pauses, conflicts and retries. A case that also runs with its rule out of play must then miss its mark.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use tokio::time::sleep;
use winddown_core::ResourceError;

use super::api::{Api, Request};
use super::rig::Rig;
use super::work::{SEEDS, Work, millis, seconds, undisturbed, work};
use crate::lock::lock;

#[tokio::test(start_paused = true)]
async fn a_retry_after_stops_every_worker() {
    const CLOSED: Range<Duration> = Duration::from_millis(400)..Duration::from_millis(5400);
    let api = |seed| {
        Api::new(seed, |request| {
            CLOSED
                .contains(&request.at)
                .then(|| ResourceError::overloaded("429").with_retry_after(Some(CLOSED.end - request.at)))
        })
    };
    // A worker hears of another's pause at its next poll.
    let early = |api: &Api| {
        api.count(|request, was_refused| was_refused && request.at > CLOSED.start + Duration::from_millis(300))
    };
    for seed in SEEDS {
        let api = api(seed);
        assert_eq!(work(400).in_a_fleet().run(seed, &api).await, []);
        assert!(api.refusals() > 0 && early(&api) == 0, "{} of {}", early(&api), api.refusals());
    }
    let naive = api(0).naive();
    work(400).in_a_fleet().run(0, &naive).await;
    assert!(early(&naive) > 0);
}

#[tokio::test(start_paused = true)]
async fn one_resource_that_is_always_told_to_wait_does_not_hold_up_the_rest_for_long() {
    let api = Api::new(0, |request| {
        (request.row == 0).then(|| ResourceError::overloaded("429").with_retry_after(Some(seconds(5))))
    });
    assert_eq!(Work { timeout: seconds(100), ..work(3000) }.run(0, &api).await.len(), 1);
    assert!(api.last_gone() < seconds(25), "{:?}", api.last_gone());
}

#[tokio::test(start_paused = true)]
async fn a_few_endless_conflicts_hardly_slow_the_healthy() {
    for (seed, first, step) in [(0, 0, 1), (1, 0, 1), (2, 0, 100), (3, 30, 1), (4, 2, 3)] {
        let is_stuck =
            move |request: Request| request.is_delete && (0..5).any(|number| request.row == first + number * step);
        let api = || Api::new(seed, move |request| is_stuck(request).then(|| ResourceError::conflict("409")));
        let work = Work { timeout: seconds(20), ..work(505) };
        let (calm, paced) = (undisturbed(seed, work).await, api());
        assert_eq!(work.run(seed, &paced).await.len(), 5);
        assert!(paced.last_gone() < calm.mul_f64(1.5), "seed {seed}: {:?}, against {calm:?}", paced.last_gone());
        if seed == 0 {
            let naive = api().naive();
            work.run(seed, &naive).await;
            assert!(naive.last_gone() > calm.mul_f64(1.5), "{:?}", naive.last_gone());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_contended_row_gets_about_one_delete_each_and_stays_with_few_workers() {
    for seed in SEEDS {
        for work in [work(300), Work { stacks: 300, workers: 24, ..work(300) }] {
            let api = Api::new(seed, |request| {
                (request.is_delete && request.overlap > 0).then(|| ResourceError::conflict("409"))
            });
            lock(&api.0).delete_time = Duration::from_millis(10);
            let rig = Rig::new(seed, api.clone());
            let owners = async {
                sleep(Duration::from_millis(500)).await;
                let owners = rig.keys("work/").into_iter().map(|key| rig.json(&key)["owner"].to_string());
                owners.collect::<BTreeSet<_>>().len()
            };
            let (failures, owners) = tokio::join!(work.run_on(&rig), owners);
            assert!(
                failures.is_empty() && api.refusals() <= 20 && owners == 1,
                "{} refusals, {owners} owners",
                api.refusals()
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_in_use_is_tried_until_its_timeout() {
    let api = || {
        Api::new(0, |request| {
            (request.is_delete && request.at < seconds(300)).then(|| ResourceError::blocked("in use"))
        })
    };
    assert_eq!(work(5).run(0, &api()).await, []);
    assert_eq!(work(5).run(0, &api().naive()).await.len(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_token_bucket_is_kept_nearly_empty_with_few_refusals() {
    const RATE: f64 = 100.0;
    for seed in SEEDS {
        let (mut tokens, mut filled) = (RATE, Duration::ZERO);
        let api = Api::new(seed, move |request| {
            (tokens, filled) = ((tokens + (request.at - filled).as_secs_f64() * RATE).min(RATE), request.at);
            let is_refused = request.is_delete && tokens < 1.0;
            tokens -= f64::from(request.is_delete && !is_refused);
            is_refused.then(|| ResourceError::overloaded("429").with_retry_after(Some(seconds(1))))
        });
        lock(&api.0).delete_time = Duration::from_millis(20);
        assert_eq!(work(2000).run(seed, &api).await, []);
        assert!(
            api.last_gone() < seconds(20) && api.refusals() <= 20,
            "{:?}, {} refusals",
            api.last_gone(),
            api.refusals()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn nobody_but_its_own_resource_waits_out_more_than_five_minutes_of_a_retry_after() {
    let mut refusal = Some(ResourceError::overloaded("429").with_retry_after(Some(seconds(500))));
    let api = Api::new(0, move |_| refusal.take());
    assert_eq!(work(100).run(0, &api).await, []);
    let calls_in = |time: Range<u64>| api.count(|request, _| time.contains(&request.at.as_secs()));
    assert_eq!((calls_in(1..300), calls_in(310..500), calls_in(500..502)), (0, 0, 2));
}

#[tokio::test(start_paused = true)]
async fn a_retry_after_on_a_conflict_delays_only_its_resource() {
    let mut refusal = Some(ResourceError::conflict("409").with_retry_after(Some(seconds(20))));
    let api = Api::new(0, move |request| refusal.take_if(|_| request.row == 0));
    assert_eq!(work(500).run(0, &api).await, []);
    assert_eq!(lock(&api.0).gone_at.values().filter(|at| **at < seconds(5)).count(), 499);
    assert!(api.gaps(0)[0] >= seconds(20));
}

#[tokio::test(start_paused = true)]
async fn the_pauses_between_attempts_double_up_to_their_caps() {
    for (error, cap) in [
        (ResourceError::conflict("409"), seconds(30)),
        (ResourceError::blocked("in use"), seconds(30)),
        (ResourceError::unreachable("502"), seconds(4)),
    ] {
        let api = Api::new(0, move |request| request.is_delete.then(|| error.clone()));
        work(1).run(0, &api).await;
        let (gaps, calls_take) = (api.gaps(0), millis(50));
        let bounds = std::iter::successors(Some(millis(200)), |bound| Some((*bound * 2).min(cap)));
        assert!(gaps.iter().zip(bounds).all(|(gap, bound)| *gap < bound + calls_take), "{gaps:?}");
        assert!(gaps.iter().any(|gap| *gap > cap * 3 / 4), "{gaps:?}");
    }
}
