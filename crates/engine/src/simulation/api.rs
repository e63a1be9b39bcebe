//! A resource type for the rows of a scripted API, which records every call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use winddown_core::{
    Call, DefaultTarget, Deletion, Description, Origin, Presence, Properties, PropertyError, Resource, ResourceError,
    ResourceType, async_trait,
};

use crate::lock::lock;

/// A call as it arrives.
#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    /// Since the API started.
    pub at: Duration,
    pub row: usize,
    pub is_delete: bool,
    /// How many deletes are at work already.
    pub overlap: usize,
}

type Script = Box<dyn FnMut(Request) -> Option<ResourceError> + Send>;

pub(super) struct Rows {
    began: Instant,
    random: fastrand::Rng,
    /// Gives the refusal of a request, if there is one.
    script: Script,
    overlap: usize,
    accepted: BTreeSet<usize>,
    /// Each call, and whether it was refused.
    pub calls: Vec<(Request, bool)>,
    pub gone_at: BTreeMap<usize, Duration>,
    pub delete_time: Duration,
    pub probe_time: Duration,
    probes: usize,
    /// The most probes that were at work at once.
    pub most_probes: usize,
    /// The rows whose delete is accepted and never ends.
    pub endless: std::ops::Range<usize>,
    /// The type behaves as one that knows nothing of pacing, which takes the engine's rules out of play.
    pub is_naive: bool,
}

#[derive(Clone)]
pub(super) struct Api(pub Arc<Mutex<Rows>>);

impl Api {
    pub(super) fn new(seed: u64, script: impl FnMut(Request) -> Option<ResourceError> + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(Rows {
            began: Instant::now(),
            random: fastrand::Rng::with_seed(seed),
            script: Box::new(script),
            overlap: 0,
            accepted: BTreeSet::new(),
            calls: Vec::new(),
            gone_at: BTreeMap::new(),
            delete_time: Duration::from_millis(50),
            probe_time: Duration::ZERO,
            probes: 0,
            most_probes: 0,
            endless: 0..0,
            is_naive: false,
        })))
    }

    async fn travel(&self) {
        let latency = lock(&self.0).random.u64(1..=2);
        sleep(Duration::from_millis(latency)).await;
    }
}

impl Rows {
    fn arrive(&mut self, row: usize, is_delete: bool) -> Result<(), ResourceError> {
        let request = Request { at: self.began.elapsed(), row, is_delete, overlap: self.overlap };
        let refusal = (self.script)(request);
        self.calls.push((request, refusal.is_some()));
        match refusal {
            None => Ok(()),
            Some(error) if !self.is_naive => Err(error),
            Some(error) if error.is_conflict() || error.retry_after().is_some() => {
                Err(ResourceError::overloaded(error.message()))
            }
            Some(error) => Err(ResourceError::retry(error.message())),
        }
    }
}

#[derive(serde::Deserialize)]
struct Fields {
    row: usize,
}

impl ResourceType for Api {
    fn name(&self) -> &str {
        "row"
    }

    fn describe(&self, properties: Properties, _: &Origin) -> Result<Description, PropertyError> {
        Ok(Description::new(properties, DefaultTarget::Shared("api".into())))
    }

    fn build(&self, properties: &Properties) -> Result<Box<dyn Resource>, ResourceError> {
        Ok(Box::new(Row(self.clone(), properties.parse::<Fields>()?.row)))
    }
}

struct Row(Api, usize);

#[async_trait]
impl Resource for Row {
    fn probes_first(&self) -> bool {
        false
    }

    fn loads_while_deleting(&self) -> bool {
        lock(&self.0.0).is_naive
    }

    async fn probe(&self, _: &Call) -> Result<Presence, ResourceError> {
        let Self(api, row) = self;
        api.travel().await;
        let (presence, time) = {
            let mut rows = lock(&api.0);
            rows.probes += 1;
            rows.most_probes = rows.most_probes.max(rows.probes);
            let there = if rows.accepted.contains(row) { Presence::Deleting } else { Presence::Stopped };
            let presence = if rows.gone_at.contains_key(row) { Presence::Gone } else { there };
            (rows.arrive(*row, false).map(|()| presence), rows.probe_time)
        };
        sleep(time).await;
        lock(&api.0).probes -= 1;
        api.travel().await;
        presence
    }

    async fn delete(&self, _: &Call) -> Result<Deletion, ResourceError> {
        let Self(api, row) = self;
        api.travel().await;
        let admitted = {
            let mut rows = lock(&api.0);
            rows.arrive(*row, true).map(|()| {
                rows.overlap += 1;
                rows.delete_time.mul_f64(0.8 + 0.4 * rows.random.f64())
            })
        };
        sleep(*admitted.as_ref().unwrap_or(&Duration::from_millis(1))).await;
        admitted?;
        let mut rows = lock(&api.0);
        rows.overlap -= 1;
        if rows.endless.contains(row) {
            rows.accepted.insert(*row);
            return Ok(Deletion::Accepted);
        }
        let now = rows.began.elapsed();
        rows.gone_at.entry(*row).or_insert(now);
        Ok(Deletion::Done)
    }
}
