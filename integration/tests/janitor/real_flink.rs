//! A real Flink session cluster, from its first job to its last, with sweeps all along.
//!
//! It is Flink 1.20, or 1.9 with `WINDDOWN_TEST_FLINK=1.9`.

use std::env::VarError;

use serde_json::{Value, json};
use winddown_integration::{Container, Sandbox, ZooKeeper, eventually, eventually_some};

use crate::support::{Site, clusters_in};

const CLUSTER: &str = "orders";
const REST_PORT: u16 = 8081;

const SETTINGS: &str = "
high-availability: zookeeper
high-availability.zookeeper.quorum: 127.0.0.1:2181
high-availability.zookeeper.client.session-timeout: 8000
high-availability.cluster-id: /orders
jobmanager.rpc.address: 127.0.0.1
rest.address: 127.0.0.1
rest.bind-address: 0.0.0.0
restart-strategy: fixed-delay
restart-strategy.fixed-delay.attempts: 1000
heartbeat.interval: 1000
taskmanager.host: 127.0.0.1
taskmanager.numberOfTaskSlots: 4
";

const SETTINGS_1_9: &str = "
akka.ask.timeout: 60s
akka.lookup.timeout: 60s
web.timeout: 60000
";

/// Without Flink's start scripts, every size of a TaskManager must be given.
const SETTINGS_1_20: &str = "
pekko.ask.timeout: 60s
pekko.lookup.timeout: 60s
taskmanager.cpu.cores: 1
taskmanager.memory.task.heap.size: 128m
taskmanager.memory.task.off-heap.size: 0
taskmanager.memory.framework.heap.size: 128m
taskmanager.memory.framework.off-heap.size: 128m
taskmanager.memory.network.min: 16m
taskmanager.memory.network.max: 16m
taskmanager.memory.managed.size: 0
taskmanager.memory.jvm-metaspace.size: 256m
taskmanager.memory.jvm-overhead.min: 192m
taskmanager.memory.jvm-overhead.max: 192m
";

struct Release {
    image: &'static str,
    settings: &'static str,
    /// Matches one small jar among Flink's libraries.
    small_jar: &'static str,
    /// Whether handles' files lie at the top of the storage directory, among those of all clusters.
    shares_storage: bool,
}

impl Release {
    fn chosen() -> Self {
        match std::env::var("WINDDOWN_TEST_FLINK").as_deref() {
            Ok("1.20") | Err(VarError::NotPresent) => {
                Self { image: "flink", settings: SETTINGS_1_20, small_jar: "log4j-slf4j*", shares_storage: false }
            }
            Ok("1.9") => {
                Self { image: "flink-1.9", settings: SETTINGS_1_9, small_jar: "slf4j-log4j*", shares_storage: true }
            }
            other => panic!("WINDDOWN_TEST_FLINK must be 1.9 or 1.20, not {other:?}"),
        }
    }
}

struct Flink {
    release: Release,
    server: ZooKeeper,
    site: Site,
    http: reqwest::Client,
}

impl Flink {
    async fn start() -> Self {
        let release = Release::chosen();
        let sandbox = Sandbox::new();
        let user = format!("{}:{}", rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
        let container = Container::of(release.image)
            .user(&user)
            .port(REST_PORT)
            .mount(sandbox.root(), sandbox.root().to_str().unwrap());
        let server =
            ZooKeeper::start_with(container.env("JVMFLAGS", "-XX:TieredStopAtLevel=1"), &["forceSync=no"]).await;
        let site = Site::on(&server, sandbox).await;
        let Site { root, storage, .. } = &site;
        let places = format!(
            "high-availability.zookeeper.path.root: {root}\nhigh-availability.storageDir: {storage}\nstate.checkpoints.dir: file:{}\n",
            site.sandbox.path("checkpoints").display()
        );
        site.sandbox.write("conf/flink-conf.yaml", format!("{SETTINGS}{}{places}", release.settings));
        let http = reqwest::Client::builder().timeout(std::time::Duration::from_secs(120)).build().unwrap();
        Self { release, server, site, http }
    }

    async fn launch(&self, name: &str, class: &str) {
        let directory = self.site.sandbox.path("conf");
        self.server
            .container()
            .sh(&format!("flink-daemon {name} org.apache.flink.runtime.{class} {}", directory.display()))
            .await;
    }

    async fn launch_jobmanager(&self) {
        self.launch("jobmanager", "entrypoint.StandaloneSessionClusterEntrypoint").await;
    }

    /// Ends the JobManager, and waits until the cluster has this verdict.
    async fn end_jobmanager(&self, signal: &str, verdict: &str) {
        self.server.container().sh(&format!("kill -{signal} $(cat /tmp/jobmanager.pid)")).await;
        let has_no_latch = || async { !self.site.contents().await.znodes.keys().any(|path| path.contains("latch-")) };
        eventually("the end of the JobManager's session", has_no_latch).await;
        eventually(verdict, || async { self.site.cluster(CLUSTER).await["verdict"] == verdict }).await;
    }

    fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.server.container().port(REST_PORT))
    }

    /// Waits until the REST interface has a number at `pointer` that is above `floor`.
    async fn number(&self, path: &str, pointer: &str, floor: u64) -> u64 {
        eventually_some(&format!("{pointer} above {floor} in {path}"), || async {
            let answer: Value = self.http.get(self.url(path)).send().await.ok()?.json().await.ok()?;
            answer.pointer(pointer)?.as_u64().filter(|number| *number > floor)
        })
        .await
    }

    async fn checkpoint_after(&self, job: &str, floor: u64) -> u64 {
        self.number(&format!("/jobs/{job}/checkpoints"), "/latest/completed/id", floor).await
    }

    /// Starts a JobManager, which must restore `job` from no earlier a checkpoint and go on with it.
    async fn recover(&self, job: &str, checkpoint: u64) -> u64 {
        self.launch_jobmanager().await;
        let restored = self.number(&format!("/jobs/{job}/checkpoints"), "/latest/restored/id", checkpoint - 1).await;
        self.checkpoint_after(job, restored).await
    }

    /// The job's class is on the cluster's class path. The jar only gives it a blob.
    async fn submit(&self) -> String {
        let jar = self.site.sandbox.path("job.jar");
        self.server.container().sh(&format!("cp /opt/flink/lib/{} {}", self.release.small_jar, jar.display())).await;
        let head =
            b"--boundary-of-the-jar\r\nContent-Disposition: form-data; name=\"jarfile\"; filename=\"job.jar\"\r\n\r\n";
        let form = [head, std::fs::read(jar).unwrap().as_slice(), b"\r\n--boundary-of-the-jar--\r\n"].concat();
        let upload = self
            .http
            .post(self.url("/jars/upload"))
            .header("content-type", "multipart/form-data; boundary=boundary-of-the-jar");
        let uploaded: Value = upload.body(form).send().await.unwrap().json().await.unwrap();
        let jar = uploaded["filename"].as_str().unwrap().rsplit('/').next().unwrap();
        let run = self.http.post(self.url(&format!("/jars/{jar}/run"))).json(&json!({"entryClass": "Tick"}));
        let started: Value = run.send().await.unwrap().json().await.unwrap();
        started["jobid"].as_str().unwrap_or_else(|| panic!("{started:#}")).to_owned()
    }

    /// Cancels a job, and waits until only its leader nodes can be left.
    async fn cancel(&self, job: &str) {
        self.http
            .patch(self.url(&format!("/jobs/{job}?mode=cancel")))
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
        let is_state = |name: &&str| name.contains(job) && (name.contains("latch-") || !name.contains("/leader"));
        eventually("the job's end", || async { !self.site.contents().await.names().iter().any(is_state) }).await;
    }
}

#[tokio::test]
async fn real_flink_loses_its_leftovers_and_none_of_its_state() {
    let flink = Flink::start().await;
    let site = &flink.site;
    flink.launch_jobmanager().await;
    flink.launch("taskmanager", "taskexecutor.TaskManagerRunner").await;
    flink.number("/overview", "/taskmanagers", 0).await;
    let (job, cancelled) = (flink.submit().await, flink.submit().await);

    // A job that runs through repeated sweeps keeps checkpointing.
    let mut checkpoint = flink.checkpoint_after(&job, 0).await;
    for _ in 0..3 {
        assert_eq!(clusters_in(&site.sweep(&["--exclusive-storage"]).await, "removed"), [""; 0]);
        checkpoint = flink.checkpoint_after(&job, checkpoint).await;
    }

    // A killed JobManager restores its checkpoint after a sweep.
    flink.cancel(&cancelled).await;
    flink.end_jobmanager("KILL", "recoverable").await;
    site.sweep(&["--exclusive-storage"]).await;
    assert!(site.contents().await.names().iter().all(|name| !name.contains(&cancelled)));
    checkpoint = flink.recover(&job, checkpoint).await;

    // It does so too after its cluster was retired and restored.
    flink.end_jobmanager("KILL", "recoverable").await;
    // The kill can leave a checkpoint's file without its znode. In shared storage, nothing then ties it to the cluster.
    let before = site.contents().await;
    let is_nobodys = |name: &str| {
        let names_it = |data: &Vec<u8>| data.windows(name.len()).any(|part| part == name.as_bytes());
        flink.release.shares_storage && name.starts_with("completedCheckpoint") && !before.znodes.values().any(names_it)
    };
    let report = site.sweep(&["--retire", CLUSTER]).await;
    let last = report["removed"][0]["retired_jobs"][0]["last_checkpoint"]["path"].as_str().unwrap();
    assert!(std::path::Path::new(last.strip_prefix("file:").unwrap()).join("_metadata").exists(), "{last}");
    // The TaskManager makes `leader` again at any time.
    let is_remade = |name: &str| name == CLUSTER || name.starts_with("orders/leader");
    let left = site.contents().await;
    assert!(left.of_clusters().into_iter().all(|name| is_remade(name) || is_nobodys(name)), "{:?}", left.names());
    site.restore(&report, &[]).await.success();
    flink.recover(&job, checkpoint).await;

    // A stopped cluster's leftovers go to zero.
    flink.cancel(&job).await;
    flink.server.container().sh("kill -KILL $(cat /tmp/taskmanager.pid)").await;
    flink.end_jobmanager("TERM", "finished").await;
    assert!(!site.contents().await.of_clusters().is_empty());
    eventually("a sweep after the JobManager's own cleanup", || async {
        site.sweep(&["--exclusive-storage"]).await;
        site.contents().await.of_clusters().is_empty()
    })
    .await;
}
