//! What the agent runner adds to a stop and to any other action, and what it saves on nginx.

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
    if bench.wants("agent/nginx") {
        nginx(bench.size(9, 1)).await;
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

async fn nginx(rounds: usize) {
    let config = "pid /run/bench.pid;\nerror_log /run/bench.log;\nworker_processes 2;\nevents {}\n\
                  http {\nserver {\nlisten 127.0.0.1:8080;\n}\n}\n";
    let host = Container::of("services").with_binaries().file("/bench.conf", config).start().await;
    host.sh("winddown-agent install nginx").await;
    // Timed inside the container, to leave out what `docker exec` costs.
    let stop = async |provider: &str| {
        let script = format!(
            "export OCF_ROOT=/usr/lib/ocf OCF_RESKEY_configfile=/bench.conf OCF_RESKEY_CRM_meta_timeout=20000
             agent=$OCF_ROOT/resource.d/{provider}/nginx
             $agent start; started=$(date +%s%N); $agent stop; echo $(($(date +%s%N) - started))"
        );
        Duration::from_nanos(host.sh(&script).await.parse().unwrap())
    };
    let (mut stock, mut ours) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        stock.push(stop("heartbeat").await);
        ours.push(stop("winddown").await);
    }
    let (stock, ours) = (median(stock), median(ours));
    Table::new(format!("Stopping a healthy nginx, median of {rounds}"))
        .row("ocf:heartbeat:nginx", stock, "")
        .row("ocf:winddown:nginx", ours, format!("{:.1} times as fast; the goal is 4", stock.div_duration_f64(ours)))
        .print();
}
