//! `stop`, `ladder` and `history`, on plain processes.

use serde_json::{Value, json};
use winddown_integration::{Finished, PATIENCE, Sandbox};

use crate::host::host;
use crate::scripted::{STUBBORN, start_script};

async fn agent(sandbox: &Sandbox, line: &str) -> Finished {
    sandbox.run("winddown-agent", &line.split(' ').collect::<Vec<_>>()).await
}

#[tokio::test]
async fn stop_escalates_as_far_as_it_may_and_history_tells_of_it() {
    let sandbox = Sandbox::new();
    let mut service = start_script(&sandbox, STUBBORN).await;
    let capped =
        agent(&sandbox, "stop --pidfile service.pid --ladder TERM/50ms/KILL/50ms --max-rung TERM").await.exits(1);
    assert!(
        capped.stderr.contains(&format!("pid {} (", service.pid())) && capped.stderr.contains(", state "),
        "{capped}"
    );
    assert!(service.is_running());

    let stopped =
        agent(&sandbox, "stop --pidfile service.pid --ladder -15/50ms/-9 --timeout 2m --json").await.success().json();
    assert_eq!((&stopped["result"], &stopped["rung"]), (&json!("stopped"), &json!("KILL")));
    assert_eq!(service.wait().await.code, 137);
    agent(&sandbox, "stop --pidfile service.pid").await.success();
    agent(&sandbox, "stop --pidfile missing.pid").await.success();

    let history = agent(&sandbox, "history --json").await.success().json();
    let results: Vec<_> =
        history["stops"].as_array().unwrap().iter().map(|stop| stop["result"].as_str().unwrap()).collect();
    assert_eq!(results, ["failed", "stopped", "already_stopped", "unverified"]);
    assert!(agent(&sandbox, "history service.pid --last 2").await.success().stdout.contains("KILL"));
}

/// The fixture was written by the first release, and is never written again.
#[tokio::test]
async fn a_history_of_format_version_1_is_read_whole() {
    let (sandbox, stored) = (Sandbox::new(), include_str!("fixtures/history-v1.jsonl"));
    sandbox.write(".state/winddown/agent/history.jsonl", stored);
    let history = agent(&sandbox, "history --json").await.success().json();
    let records: Vec<Value> = serde_json::Deserializer::from_str(stored).into_iter().map(Result::unwrap).collect();
    assert_eq!((records.len(), history["stops"].as_array().unwrap().len()), (4, 4));
    for (index, record) in records.iter().enumerate() {
        record.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&history["stops"][index][key], value));
    }
}

#[tokio::test]
async fn ten_healthy_services_stop_without_any_of_them_waiting_out_a_rung() {
    let sandbox = Sandbox::new();
    for _ in 0..10 {
        let mut service = start_script(&sandbox, "echo ready >&2; exec sleep 600").await;
        // A stop that slept for any fixed part of its time would outlast the test's patience.
        let stop = agent(&sandbox, &format!("stop --pid {} --timeout 300days --json", service.pid())).await.success();
        assert_eq!((&stop.json()["rung"], service.wait().await.code), (&json!("TERM"), 143));
    }
}

#[tokio::test]
async fn a_slow_clean_stop_is_not_hurried() {
    let sandbox = Sandbox::new();
    let mut service =
        start_script(&sandbox, "trap 'sleep 2; exit 0' INT; echo ready >&2; while sleep 0.1; do :; done").await;
    let stop = agent(&sandbox, &format!("stop --pid {} --ladder pgsql --timeout 10m --json", service.pid()))
        .await
        .success()
        .json();
    assert_eq!((&stop["rung"], service.wait().await.code), (&json!("fast"), 0));
    assert!(stop["rungs"][0]["share_ms"].as_u64().unwrap() > 540_000, "{stop}");
}

#[tokio::test]
async fn stop_returns_only_when_a_large_process_has_really_ended() {
    let script = "python3 -c 'import time; held = b\"x\" * 2**29; open(\"/tmp/large\", \"w\"); time.sleep(600)' &
         until [ -e /tmp/large ]; do sleep 0.1; done
         winddown-agent stop --pid $! --ladder KILL --timeout 2m > /dev/null; ps -o stat= -p $! || true";
    assert!(matches!(host().await.sh(script).await.as_str(), "" | "Z"));
}

#[tokio::test]
async fn stop_answers_though_its_history_or_its_configuration_hangs() {
    let sandbox = Sandbox::new();
    let hang = "mkdir -p .state/winddown/agent; mkfifo .state/winddown/agent/history.jsonl stuck.toml";
    let mut service = start_script(&sandbox, &format!("{hang}; {STUBBORN}")).await;
    let stuck = agent(&sandbox, "stop --pidfile service.pid --config stuck.toml --timeout 1s").await.exits(1);
    assert!(stuck.stderr.contains("no answer in time") && service.is_running(), "{stuck}");
    agent(&sandbox, "stop --pidfile service.pid --ladder KILL --timeout 10s").await.success();
    assert_eq!(service.wait().await.code, 137);
}

#[tokio::test]
async fn a_pid_that_was_reused_is_left_alone() {
    let sandbox = Sandbox::new();
    let mut stranger =
        start_script(&sandbox, &format!("echo $$ > old.pid; touch -d '1 hour ago' old.pid; {STUBBORN}")).await;
    assert!(agent(&sandbox, "stop --pidfile old.pid --ladder KILL").await.success().stdout.starts_with("unverified"));
    agent(&sandbox, "stop --pidfile old.pid --ladder KILL --must-verify").await.exits(1);
    assert!(stranger.is_running());
}

#[tokio::test]
async fn init_an_ancestor_and_another_user_s_claim_on_a_process_are_refused() {
    let script = "sleep 600 & echo $! > /tmp/claim.pid; chown nobody /tmp/claim.pid
         echo $! > /tmp/root.pid; ln -s root.pid /tmp/link.pid; chown -h nobody /tmp/link.pid
         for subject in '--pid 1' \"--pid $$\" '--pidfile /tmp/claim.pid' '--pidfile /tmp/link.pid'; do winddown-agent stop $subject --ladder CONT/1 || echo $?; done
         kill $!";
    assert_eq!(host().await.sh(script).await, "2\n2\n2\n2");
}

#[tokio::test]
async fn bad_usage_touches_nothing() {
    let sandbox = Sandbox::new();
    let mut service = start_script(&sandbox, STUBBORN).await;
    for (flags, cause) in [
        ("--ladder KILL/5/forever", "`forever` is refused"),
        ("--ladder KILL --max-rung 1", "must be one of the names KILL"),
        ("--ladder agent/5/KILL", "needs an OCF agent"),
        ("--ladder ngnix", "did you mean `nginx`?"),
        ("--ladder KILL --timeout 25", "not a duration"),
    ] {
        let refused = agent(&sandbox, &format!("stop --pidfile service.pid {flags}")).await.exits(2);
        assert!(refused.stderr.contains(cause), "{refused}");
    }
    assert!(service.is_running());
}

#[tokio::test]
async fn ladder_shows_the_split_and_warns_of_waits_that_shrink() {
    let sandbox = Sandbox::new();
    let expected = "\
RUNG       DOES                      TIME
shutdown   signal TERM               18s
kill       signal KILL (loses data)  above the maximum rung
(reserve)  the last check            2s
";
    assert_eq!(agent(&sandbox, "ladder redis --timeout 20s").await.success().stdout, expected);
    assert!(agent(&sandbox, "ladder TERM/30/KILL/5").await.success().stderr.contains("shrink in proportion"));
}

#[tokio::test]
async fn a_stop_exports_a_span_for_its_rung_and_is_counted_by_the_rung_reached() {
    let (sender, mut received) = tokio::sync::mpsc::unbounded_channel();
    let collect = move |body: bytes::Bytes| {
        sender.send(String::from_utf8_lossy(&body).into_owned()).unwrap();
        std::future::ready(())
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(collect)).into_future());

    let (sandbox, mut bodies) = (Sandbox::new(), Vec::new());
    let has =
        |bodies: &[String], words: [&str; 3]| bodies.iter().any(|body| words.iter().all(|word| body.contains(word)));
    // A stop gives a collector so little time that a loaded machine may need several.
    let exported = async {
        while !(has(&bodies, ["rung", "USR2", "down"]) && has(&bodies, ["winddown.stops", "USR2", "stopped"])) {
            let service = start_script(&sandbox, "echo ready >&2; exec sleep 600").await;
            let mut stop =
                sandbox.command("winddown-agent", &["stop", "--pid", &service.pid().to_string(), "--ladder", "USR2"]);
            Finished::of(stop.env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)).await.success();
            bodies.extend(std::iter::from_fn(|| received.try_recv().ok()));
        }
    };
    tokio::time::timeout(PATIENCE, exported).await.unwrap();
}
