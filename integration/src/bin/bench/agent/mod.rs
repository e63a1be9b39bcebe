//! What the agent runner adds to a stop and to any other action, and what it saves on real services.

use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use winddown_integration::measure::{Bench, Table, median};
use winddown_integration::{Container, Sandbox};

pub(crate) async fn run(bench: &Bench) {
    if bench.wants("agent/stop") {
        stop(bench.size(101, 3));
    }
    if bench.wants("agent/pass-through") {
        pass_through(bench.size(201, 3)).await;
    }
    for service in &SERVICES {
        if bench.wants(&format!("agent/{}", service.agent)) {
            wrapped(service, bench.size(7, 1)).await;
        }
    }
}

fn time(command: &mut Command) -> Duration {
    let started = Instant::now();
    assert!(command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success(), "{command:?}");
    started.elapsed()
}

/// The medians of two ways to do one thing, which take turns so that both meet the same load.
fn medians(rounds: usize, mut both: impl FnMut() -> (Duration, Duration)) -> (Duration, Duration) {
    let (first, second): (Vec<_>, Vec<_>) = (0..rounds).map(|_| both()).unzip();
    (median(first), median(second))
}

fn extra(ours: Duration, bare: Duration, goal_ms: u32) -> String {
    format!("{:.1} ms more; the goal is under {goal_ms} ms", ours.saturating_sub(bare).as_secs_f64() * 1e3)
}

fn stop(rounds: usize) {
    let sandbox = Sandbox::new();
    let service = || Command::new("sleep").arg("600").spawn().unwrap();
    let (bare, ours) = medians(rounds, || {
        let (mut first, mut second) = (service(), service());
        let ours = time(sandbox.command("winddown-agent", &["stop", "--pid", &first.id().to_string()]).as_std_mut());
        first.wait().unwrap();
        let started = Instant::now();
        kill_process(Pid::from_child(&second), Signal::TERM).unwrap();
        second.wait().unwrap();
        (started.elapsed(), ours)
    });
    Table::new(format!("Stopping one process, median of {rounds}"))
        .row("kill and wait, as system calls", bare, "")
        .row("winddown-agent stop", ours, extra(ours, bare, 10))
        .print();
}

async fn pass_through(rounds: usize) {
    let sandbox = Sandbox::new();
    let agent = sandbox.write("ocf/resource.d/heartbeat/idle", "#!/bin/sh\nexit 0\n");
    std::fs::set_permissions(agent, std::fs::Permissions::from_mode(0o755)).unwrap();
    sandbox.run("winddown-agent", &["install", "idle", "--ocf-root", "ocf"]).await.success();
    let monitor = |provider: &str| {
        let mut command = Command::new(sandbox.path(&format!("ocf/resource.d/{provider}/idle")));
        command.arg("monitor").env_clear().env("HOME", sandbox.root()).env("OCF_RESKEY_CRM_meta_timeout", "20000");
        time(&mut command)
    };
    let (bare, ours) = medians(rounds, || (monitor("heartbeat"), monitor("winddown")));
    Table::new(format!("A monitor that does nothing, median of {rounds}"))
        .row("the agent alone", bare, "")
        .row("through its shim", ours, extra(ours, bare, 5))
        .print();
}

struct Service {
    agent: &'static str,
    /// A script that prepares the container.
    set_up: &'static str,
    parameters: &'static [&'static str],
}

const SERVICES: [Service; 3] = [
    Service {
        agent: "nginx",
        set_up: "echo 'pid /run/bench.pid;
                 error_log /run/bench.log; worker_processes 2; events {}
                 http { server { listen 127.0.0.1:8080; } }' | sed 's/^ *//' > /bench.conf",
        parameters: &["configfile=/bench.conf"],
    },
    Service {
        agent: "redis",
        set_up: "install -d -o redis /srv/redis; printf 'bind 127.0.0.1\\nport 7000\\ndir /srv/redis\\n' > /bench.conf",
        parameters: &["config=/bench.conf", "port=7000", "rundir=/srv/redis-run"],
    },
    Service {
        agent: "pgsql",
        set_up: "cp -a /pgdata /srv/postgres",
        parameters: &["pgctl=/usr/lib/postgresql/15/bin/pg_ctl", "pgdata=/srv/postgres"],
    },
];

async fn wrapped(Service { agent, set_up, parameters }: &Service, rounds: usize) {
    let host = Container::of("services").with_binaries().start().await;
    host.sh(&format!("mkdir -p /run/resource-agents; {set_up}; winddown-agent install {agent}")).await;
    let parameters: String = parameters.iter().map(|parameter| format!(" OCF_RESKEY_{parameter}")).collect();
    // Timed inside the container, to leave out what `docker exec` costs. The redis agent's start
    // can look before the server listens, so it may need another go.
    let stop = async |provider: &str| {
        let script = format!(
            "export OCF_ROOT=/usr/lib/ocf OCF_RESOURCE_INSTANCE=bench OCF_RESKEY_CRM_meta_timeout=120000{parameters}
             agent=$OCF_ROOT/resource.d/{provider}/{agent}
             start() {{ $agent start >&2; }}
             start || {{ sleep 1; start; }} || {{ sleep 10; start; }} || exit 1
             started=$(date +%s%N); $agent stop >&2 || exit 1; echo $(($(date +%s%N) - started))"
        );
        Duration::from_nanos(host.sh(&script).await.parse().unwrap())
    };
    let (mut stock, mut ours) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        stock.push(stop("heartbeat").await);
        ours.push(stop("winddown").await);
    }
    let (stock, ours) = (median(stock), median(ours));
    Table::new(format!("Stopping a healthy {agent}, median of {rounds}"))
        .row(format!("ocf:heartbeat:{agent}"), stock, "")
        .row(format!("ocf:winddown:{agent}"), ours, format!("{:.1} times as fast", stock.div_duration_f64(ours)))
        .print();
}
