//! Stacks of a scripted API's rows, and what that API saw of their teardown.

use std::ops::Range;
use std::time::Duration;

use tokio::time::sleep;
use winddown_core::Properties;

use super::api::{Api, Request};
use super::rig::{HOST, Rig};
use crate::lock::lock;
use crate::{Failure, Limits, Plan, PlanBuilder, ResourceSpec, Submit};

pub(super) const SEEDS: Range<u64> = 0..3;

pub(super) const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(super) const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[derive(Clone, Copy)]
pub(super) struct Work {
    pub rows: usize,
    pub stacks: usize,
    pub workers: usize,
    pub limits: Limits,
    pub timeout: Duration,
}

pub(super) fn work(rows: usize) -> Work {
    Work { rows, stacks: 1, workers: 1, limits: Limits::new(), timeout: seconds(600) }
}

impl Work {
    pub(super) fn in_a_fleet(self) -> Self {
        // Only a declared concurrency spreads a target over several workers.
        Self { stacks: 20, workers: 6, limits: Limits::new().with_concurrency(48), ..self }
    }

    pub(super) fn plan(self, rig: &Rig, stack: usize, rows: impl Iterator<Item = usize>) -> Plan {
        let mut builder = PlanBuilder::new(stack.to_string(), &rig.registry, HOST);
        builder.target("api", self.limits);
        for row in rows.map(|row| row.to_string()) {
            let spec = ResourceSpec::new(&row, "row", Properties::new().with("row", &*row));
            builder.resource(spec.timeout(self.timeout)).unwrap();
        }
        builder.build().unwrap()
    }

    /// Gives the failures.
    pub(super) async fn run(self, seed: u64, api: &Api) -> Vec<Failure> {
        self.run_on(&Rig::new(seed, api.clone())).await
    }

    /// Runs each stack in a process of its own, so that they contend for the target whatever its limit.
    pub(super) async fn run_side_by_side(self, seed: u64, api: &Api) -> Vec<Failure> {
        let rig = Rig::new(seed, api.clone());
        let tear_down = async |stack: usize| {
            let plan = self.plan(&rig, stack, (stack..self.rows).step_by(self.stacks));
            rig.engine().run(&plan).await.unwrap().failures
        };
        futures::future::join_all((0..self.stacks).map(tear_down)).await.concat()
    }

    pub(super) async fn run_on(self, rig: &Rig) -> Vec<Failure> {
        let _workers: Vec<_> = (0..self.workers).map(|_| rig.worker()).collect();
        sleep(Duration::from_millis(20)).await;
        let submitter = rig.engine();
        let tear_down = async |stack: usize| {
            let plan = self.plan(rig, stack, (stack..self.rows).step_by(self.stacks));
            let teardown = submitter.submit(&plan, Submit::new().detach(true)).await.unwrap().teardown;
            while teardown.summary().await.unwrap().ended.is_none() {
                sleep(seconds(2)).await;
            }
            teardown.report().await.unwrap().failures
        };
        futures::future::join_all((0..self.stacks).map(tear_down)).await.concat()
    }
}

impl Api {
    pub(super) fn naive(self) -> Self {
        lock(&self.0).is_naive = true;
        self
    }

    pub(super) fn last_gone(&self) -> Duration {
        lock(&self.0).gone_at.values().copied().max().unwrap()
    }

    pub(super) fn count(&self, wanted: impl Fn(&Request, bool) -> bool) -> usize {
        lock(&self.0).calls.iter().filter(|(request, was_refused)| wanted(request, *was_refused)).count()
    }

    /// The most deletes that were at work at once, when one began within this time.
    pub(super) fn peak(&self, time: Range<Duration>) -> usize {
        let rows = lock(&self.0);
        let began = rows.calls.iter().filter(|(request, _)| request.is_delete && time.contains(&request.at));
        began.map(|(request, _)| request.overlap + 1).max().unwrap_or(0)
    }

    /// The times between one row's deletes.
    pub(super) fn gaps(&self, row: usize) -> Vec<Duration> {
        let rows = lock(&self.0);
        let deletes = rows.calls.iter().filter(|(request, _)| request.is_delete && request.row == row);
        Vec::from_iter(deletes.map(|(request, _)| request.at)).windows(2).map(|pair| pair[1] - pair[0]).collect()
    }

    pub(super) fn refusals(&self) -> usize {
        self.count(|_, was_refused| was_refused)
    }
}

pub(super) async fn undisturbed(seed: u64, work: Work) -> Duration {
    let api = Api::new(seed, |_| None);
    work.run(seed, &api).await;
    api.last_gone()
}
