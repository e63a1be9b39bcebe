//! A teardown meets a fault half way, and the target's history shows that nothing went wrong.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;
use winddown_integration::{Api, Postgres, Request, Running, eventually, unique_name};

use crate::rig::ensemble::{Ensemble, PLAIN};
use crate::rig::operator::{LONG_TTL, Operator, trivial_stack};
use crate::rig::{Store, on_both_stores};

const NODES: usize = 15;
const LIMIT: usize = 2;
const DELETES_BEFORE_THE_FAULT: usize = 10;
const TTL: Duration = Duration::from_secs(4);

on_both_stores!(
    the_owner_is_killed,
    the_owner_is_paused_past_its_session_and_resumed,
    the_owner_is_cut_off_from_the_store,
    the_owner_hands_over_on_term,
    replies_to_commits_are_lost,
);

async fn the_owner_is_killed(store: Store) {
    let mut scene = Scene::half_way(&store.url(), &store.url(), TTL).await;
    let _rescuer = scene.operator.worker(LONG_TTL).await;
    scene.owner.kill().await;
    scene.expect_takeover_within(TTL).await;
    scene.finish(LIMIT).await;
}

async fn the_owner_is_paused_past_its_session_and_resumed(store: Store) {
    let scene = Scene::half_way(&store.url(), &store.url(), TTL).await;
    let mut rescuer = scene.operator.worker(LONG_TTL).await;
    scene.owner.signal(Signal::STOP);
    scene.expect_takeover_within(TTL).await;
    // It wakes to answers for its DELETEs, with more that it believes ready.
    scene.api.hold_deletes_after(DELETES_BEFORE_THE_FAULT + LIMIT);
    scene.owner.signal(Signal::CONT);
    scene.expect_new_session().await;
    scene.finish(LIMIT).await;
    rescuer.signal(Signal::TERM);
    rescuer.wait().await.success();
    scene.expect_the_owner_to_work_again().await;
}

async fn the_owner_is_cut_off_from_the_store(store: Store) {
    let (proxy, through_proxy) = store.behind_proxy().await;
    let scene = Scene::half_way(&store.url(), &through_proxy, TTL).await;
    let mut rescuer = scene.operator.worker(LONG_TTL).await;
    proxy.cut();
    scene.expect_takeover_within(TTL).await;
    scene.finish(LIMIT).await;
    rescuer.signal(Signal::TERM);
    rescuer.wait().await.success();
    proxy.heal();
    scene.expect_the_owner_to_work_again().await;
}

async fn the_owner_hands_over_on_term(store: Store) {
    let mut scene = Scene::half_way(&store.url(), &store.url(), Duration::from_secs(120)).await;
    let _rescuer = scene.operator.worker(LONG_TTL).await;
    scene.owner.signal(Signal::TERM);
    scene.owner.wait().await.success();
    scene.expect_takeover_within(Duration::ZERO).await;
    scene.finish(LIMIT).await;
}

async fn replies_to_commits_are_lost(store: Store) {
    let (proxy, through_proxy) = store.behind_proxy().await;
    let scene = Scene::half_way(&store.url(), &through_proxy, Duration::from_secs(120)).await;
    for lost in 1..=3 {
        // Each commit of outcomes adds a key of this name.
        proxy.lose_reply_to("log-");
        scene.api.hold_deletes_after(DELETES_BEFORE_THE_FAULT + 4 * lost);
        eventually("a lost reply", || async { proxy.lost_replies() == lost }).await;
    }
    scene.finish(0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn postgres_is_restarted() {
    let server = Postgres::start().await;
    let url = server.url("postgres");
    let scene = Scene::half_way(&url, &url, TTL).await;
    server.container().kill().await;
    // Answers arrive that cannot be committed, and the outage outlasts the session.
    scene.api.hold_deletes_after(DELETES_BEFORE_THE_FAULT + LIMIT);
    eventually("the owner to lose its session", || async { scene.owner.stderr().contains("lost the session") }).await;
    server.container().restart().await;
    server.wait_until_ready().await;
    scene.expect_new_session().await;
    scene.finish(LIMIT).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_zookeeper_leader_is_killed() {
    let ensemble = Ensemble::shared().await.write().await;
    let url = format!("zk://{}/{}", ensemble.addresses(PLAIN).join(","), unique_name("test-"));
    let scene = Scene::half_way(&url, &url, Duration::from_secs(120)).await;
    let leader = ensemble.leader().await;
    leader.container().kill().await;
    scene.api.release();
    ensemble.leader().await;
    scene.finish(0).await;
    assert_eq!(scene.sessions_of_the_owner(), 1, "the session should outlive an election");

    leader.container().restart().await;
    leader.wait_until_ready().await;
}

/// Nodes whose deployments go before their ports, and a bastion that goes last.
struct Scene {
    api: Api,
    operator: Operator,
    owner: Running,
    _owners_home: Operator,
}

impl Scene {
    /// Returns with one worker owning the teardown, and each of its permits in a DELETE that is held.
    async fn half_way(store: &str, owners_store: &str, ttl: Duration) -> Self {
        let api = Api::start();
        api.add((0..NODES).flat_map(|node| [format!("/deployments/{node}"), format!("/ports/{node}")]));
        api.add(["/bastion"]);
        api.hold_deletes_after(DELETES_BEFORE_THE_FAULT);
        let row = |path, depends_on: &[&str]| json!({"type": "http", "url": api.url(path), "target": "api", "depends_on": depends_on});
        let node = json!({"port": row("/ports/%index%", &[]), "deployment": row("/deployments/%index%", &["port"])});
        let stack = json!({
            "name": "cluster",
            "targets": {"api": {"concurrency": LIMIT}},
            "resources": {
                "bastion": row("/bastion", &[]),
                "nodes": {"count": NODES, "depends_on": "bastion", "resources": node},
            },
        });
        let (operator, owners_home) = (Operator::new(store), Operator::new(owners_store));
        let owner = owners_home.worker(&format!("{}s", ttl.as_secs())).await;
        operator.detach(&stack).await;
        api.wait_for_deletes(DELETES_BEFORE_THE_FAULT + LIMIT).await;
        Self { api, operator, owner, _owners_home: owners_home }
    }

    /// The old owner's calls are all held, so any new request is its successor's.
    async fn expect_takeover_within(&self, ttl: Duration) {
        let (fault, calls_before) = (Instant::now(), DELETES_BEFORE_THE_FAULT + LIMIT);
        let last_of_the_owner = self.api.deletes()[calls_before - 1].started;
        let mut slowest_command = Duration::ZERO;
        let takeover = loop {
            let asked = Instant::now();
            self.operator.run(&["status", "cluster"]).await;
            slowest_command = slowest_command.max(asked.elapsed());
            if let Some(request) = self.api.history().into_iter().find(|request| request.started > last_of_the_owner) {
                break request.started.duration_since(fault);
            }
            assert!(fault.elapsed() < winddown_integration::PATIENCE, "nobody took over");
            tokio::time::sleep(Duration::from_millis(200)).await;
        };
        // A few commands' worth is nothing on a quiet machine, and allows for a busy one.
        assert!(takeover <= ttl + Duration::from_secs(2) + 5 * slowest_command, "the takeover came after {takeover:?}");
    }

    fn sessions_of_the_owner(&self) -> usize {
        self.owner.stderr().matches("worker ready").count()
    }

    async fn expect_new_session(&self) {
        eventually("a new session", || async { self.sessions_of_the_owner() > 1 }).await;
    }

    async fn expect_the_owner_to_work_again(&self) {
        self.expect_new_session().await;
        self.operator.detach(&trivial_stack("later")).await;
        assert_eq!(self.operator.completed("later").await, 1);
        self.check_history(LIMIT);
    }

    /// Lets the teardown end. `orphans` is how many calls an owner may have left behind.
    async fn finish(&self, orphans: usize) {
        self.api.release();
        assert_eq!(self.operator.completed("cluster").await, 2 * NODES as u64 + 1);
        assert_eq!(self.api.remaining(), [""; 0]);
        self.check_history(orphans);
    }

    fn check_history(&self, orphans: usize) {
        let (history, deletes) = (self.api.history(), self.api.deletes());
        let seen_gone = |path: &str| {
            let shows_it = |request: &&Request| request.path == path && request.status == Some(404);
            history.iter().filter(shows_it).filter_map(|request| request.ended).min().unwrap()
        };
        let first_delete = |path: &str| deletes.iter().find(|request| request.path == path).unwrap().started;
        for node in 0..NODES {
            let (deployment, port) = (format!("/deployments/{node}"), format!("/ports/{node}"));
            assert!(seen_gone(&deployment) <= first_delete(&port), "{port} went before {deployment}");
            assert!(seen_gone(&port) <= first_delete("/bastion"), "the bastion went before {port}");
        }
        // A busy machine can end a short session too, and each may leave calls behind.
        let orphans = orphans * self.sessions_of_the_owner();
        assert!(self.api.peak_overlap() <= LIMIT + orphans, "{} DELETEs at once", self.api.peak_overlap());
        assert!(deletes.len() <= 2 * NODES + 1 + orphans, "{} DELETEs", deletes.len());
    }
}
