//! Benchmarks beside OpenTofu and Heat. Each side deletes the same graph of resources that do nothing.

#[path = "../../../tests/heat/server.rs"]
mod heat;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Map, Value, json};
use winddown_integration::measure::{Bench, Cost, Table, cpu_time, peak_memory};
use winddown_integration::{Sandbox, docker};

use self::heat::Heat;

/// Process times come in ticks of this length, so a shorter time is counted as one.
const TICK: Duration = Duration::from_millis(10);

pub(crate) async fn run(bench: &Bench) {
    if bench.wants("peers/tofu") && bench.has_peer("tofu") {
        beside_tofu(bench);
    }
    if bench.wants("peers/heat") {
        if bench.is_small() {
            println!("Heat: too slow to start for the small size: skipped");
        } else {
            beside_heat().await;
        }
    }
}

fn beside_tofu(bench: &Bench) {
    let (count, rounds) = bench.size((1_000, 3), (10, 1));
    let sandbox = Sandbox::new();
    sandbox.write("main.tf", format!("resource \"terraform_data\" \"no_op\" {{\n  count = {count}\n}}\n"));
    for arguments in [&["init"][..], &["apply", "-auto-approve"]] {
        tofu(sandbox.root(), arguments);
    }
    let state = std::fs::read(sandbox.path("terraform.tfstate")).unwrap();
    let theirs = Cost::median((0..rounds).map(|_| {
        sandbox.write("terraform.tfstate", &state);
        let (cost, output) = tofu(sandbox.root(), &["destroy", "-auto-approve"]);
        assert!(output.contains(&format!("{count} destroyed")), "{output}");
        cost
    }));
    let ours = winddown(&json!({ "no_op": { "type": "none", "count": count } }), count);

    Table::new(format!("{count} no-op resources"))
        .row("winddown-stack delete", ours, "SQLite, from a new store")
        .row("tofu destroy", theirs, "terraform_data, local state, default parallelism; goal: 100 times the time")
        .print();
}

fn tofu(directory: &Path, arguments: &[&str]) -> (Cost, String) {
    Cost::of(Command::new("tofu").args(arguments).args(["-input=false", "-no-color"]).current_dir(directory))
}

/// A flat graph would measure the second that Heat sleeps after starting each leaf.
async fn beside_heat() {
    const WIDTH: usize = 300;
    let server = Heat::start(Heat::container("open")).await;
    let (project, pid) = (server.project(), heat_process(&server).await);
    let mut rounds = Vec::new();
    for _ in 0..3 {
        let stack = project.create(diamond("OS::Heat::None", WIDTH)).await;
        let (started, cpu_before) = (Instant::now(), cpu_time(pid).unwrap());
        project.start_delete(&stack).await;
        assert_eq!(project.outcome(&stack).await, "DELETE_COMPLETE");
        let cpu = Some(cpu_time(pid).unwrap() - cpu_before);
        rounds.push(Cost { wall: started.elapsed(), cpu, peak_memory: peak_memory(pid) });
    }
    drop(server);
    let (theirs, ours) = (Cost::median(rounds), winddown(&diamond("none", WIDTH), WIDTH + 2));

    let ratio = theirs.cpu.unwrap().div_duration_f64(ours.cpu.unwrap().max(TICK));
    Table::new(format!("{WIDTH} no-ops between one root and one leaf"))
        .row("winddown-stack delete", ours, "SQLite, from a new store; start-up included")
        .row(
            "Heat",
            theirs,
            format!("{ratio:.0} times the CPU (goal: 100); one process on unsynced SQLite, already started"),
        )
        .print();
}

/// The id, on this machine, of the process that is Heat's API and engine.
async fn heat_process(server: &Heat) -> u32 {
    let processes = docker(&["top", server.container.id(), "-o", "pid,args"]).await.success().stdout;
    let line = processes.lines().find(|line| line.contains("run_heat.py")).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

/// Resources in the form that Heat templates and stack files share.
fn diamond(kind: &str, width: usize) -> Value {
    let middle: Vec<_> = (0..width).map(|index| format!("middle{index}")).collect();
    let mut resources: Map<_, _> =
        middle.iter().map(|name| (name.clone(), json!({ "type": kind, "depends_on": "root" }))).collect();
    resources.insert("root".into(), json!({ "type": kind }));
    resources.insert("leaf".into(), json!({ "type": kind, "depends_on": middle }));
    resources.into()
}

fn winddown(resources: &Value, count: usize) -> Cost {
    Cost::median((0..5).map(|_| {
        let sandbox = Sandbox::new();
        sandbox.write("stack.json", json!({ "name": "bench", "resources": resources }).to_string());
        let mut command = sandbox.command("winddown-stack", &["delete", "stack.json", "--yes", "--json"]).into_std();
        let (cost, report) = Cost::of(&mut command);
        assert_eq!(serde_json::from_str::<Value>(&report).unwrap()["counts"]["gone"], count);
        cost
    }))
}
