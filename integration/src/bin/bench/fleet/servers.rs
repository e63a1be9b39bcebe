//! The servers, and a fleet of workers on one of them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use tokio::sync::OnceCell;
use winddown_core::{CoordinationStore, Properties, Registry};
use winddown_engine::{Engine, Options, Plan, PlanBuilder, ResourceSpec, State, Submit};
use winddown_integration::measure::{Bench, Cost, cpu_time, peak_memory};
use winddown_integration::{Container, PATIENCE, Postgres, Running, Sandbox, ZooKeeper};

pub(super) const STACK: &str = "winddown-stack";
/// The submitter and the workers must agree on it, as a resource on loopback belongs to its host.
const HOST: &str = "bench";

#[derive(Clone, Copy, Debug)]
pub(super) enum Backend {
    Postgres,
    ZooKeeper,
}

pub(super) const BACKENDS: [Backend; 2] = [Backend::Postgres, Backend::ZooKeeper];

/// Each starts when it is first needed.
pub(super) struct Servers {
    /// Java compiles a new server's code while it serves, on the cores that are being measured.
    warm_up_stacks: usize,
    postgres: OnceCell<Postgres>,
    zookeeper: OnceCell<ZooKeeper>,
}

impl Servers {
    pub(super) fn new(bench: &Bench) -> Self {
        Self { warm_up_stacks: bench.size(10_000, 1), postgres: OnceCell::new(), zookeeper: OnceCell::new() }
    }

    pub(super) async fn postgres(&self) -> &Postgres {
        let start =
            || Postgres::start_with(Container::of("services").volume("/pgdata"), &["fsync=on", "max_connections=400"]);
        self.postgres.get_or_init(start).await
    }

    pub(super) async fn zookeeper(&self) -> &ZooKeeper {
        let start = async || {
            let server = ZooKeeper::start_with(Container::of("services").volume("/tmp/zookeeper"), &[]).await;
            let fleet = Fleet::start(&server.new_store_url(), 2).await;
            fleet.tear_down(&fleet.small_stacks(self.warm_up_stacks)).await;
            server
        };
        self.zookeeper.get_or_init(start).await
    }

    /// The URL of an unused store, whose schema is made.
    pub(super) async fn new_store(&self, backend: Backend) -> String {
        let url = match backend {
            Backend::Postgres => {
                let server = self.postgres().await;
                server.url(&server.create_database().await)
            }
            Backend::ZooKeeper => self.zookeeper().await.new_store_url(),
        };
        winddown_store::open(&url).await.unwrap();
        url
    }
}

/// Worker processes, and a submitter in this process: a command for each stack would cost more than its teardown.
pub(super) struct Fleet {
    pub(super) workers: Vec<Running>,
    store: Arc<dyn CoordinationStore>,
    submitter: Engine,
    registry: Registry,
    _sandbox: Sandbox,
}

impl Fleet {
    pub(super) async fn start(url: &str, size: usize) -> Self {
        Self::start_with(url, size, "").await
    }

    /// `settings` are lines of the workers' `[stack]` section.
    pub(super) async fn start_with(url: &str, size: usize, settings: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.configure(&format!("host = {HOST:?}\nstore = {url:?}\n[stack]\n{settings}"));
        let start = async |_| {
            let mut worker = sandbox.spawn(STACK, &["worker"]);
            worker.wait_for_stderr("worker ready").await;
            worker
        };
        let workers = futures::stream::iter(0..size).map(start).buffer_unordered(8).collect().await;
        let registry = || winddown_resources::registry(&winddown_resources::Settings::new());
        let store = winddown_store::open(url).await.unwrap();
        let submitter = Engine::new(store.clone(), registry(), Options::new(HOST));
        Self { workers, store, submitter, registry: registry(), _sandbox: sandbox }
    }

    pub(super) fn plans(&self, count: usize, fill: impl Fn(usize, &mut PlanBuilder<'_>)) -> Vec<Plan> {
        let plan = |index| {
            let mut builder = PlanBuilder::new(format!("stack-{index}"), &self.registry, HOST);
            fill(index, &mut builder);
            builder.build().unwrap()
        };
        (0..count).map(plan).collect()
    }

    /// Stacks of five no-ops each.
    pub(super) fn small_stacks(&self, count: usize) -> Vec<Plan> {
        self.plans(count, |_, stack| {
            for index in 0..5 {
                stack.resource(ResourceSpec::new(format!("marker-{index}"), "none", Properties::new())).unwrap();
            }
        })
    }

    pub(super) async fn submit(&self, plan: &Plan) {
        self.submitter.submit(plan, Submit::new().detach(true)).await.unwrap();
    }

    /// From the first submission to the last teardown's end, with all the workers' CPU and the largest one's memory.
    pub(super) async fn tear_down(&self, plans: &[Plan]) -> Cost {
        let cpu = || self.workers.iter().map(|worker| cpu_time(worker.pid())).sum::<Option<Duration>>().unwrap();
        let (started, cpu_before) = (Instant::now(), cpu());
        futures::stream::iter(plans).for_each_concurrent(64, |plan| self.submit(plan)).await;
        while !self.store.list("work").await.unwrap().is_empty() {
            assert!(started.elapsed() < PATIENCE, "the teardowns did not end");
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        let cost = Cost { wall: started.elapsed(), cpu: Some(cpu() - cpu_before), peak_memory: self.peak_memory() };

        let teardowns = self.submitter.list().await.unwrap();
        assert_eq!(teardowns.iter().filter(|teardown| teardown.state == State::Complete).count(), plans.len());
        cost
    }

    pub(super) fn peak_memory(&self) -> Option<u64> {
        self.workers.iter().filter_map(|worker| peak_memory(worker.pid())).max()
    }
}

pub(super) fn per_second(count: usize, time: Duration) -> String {
    format!("{:.0} a second", count as f64 / time.as_secs_f64())
}
