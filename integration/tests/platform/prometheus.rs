//! `--metrics` and the alert rules, with Debian's Prometheus.

use winddown_integration::{Container, Running, Sandbox, eventually};

use crate::{STACK, shipped};

const PROMETHEUS: &str = "
global: { scrape_interval: 2s, evaluation_interval: 2s }
rule_files: [/alerts.yml]
scrape_configs: [{ job_name: winddown, static_configs: [{ targets: ['127.0.0.1:9464'] }] }]
";
const ONE_GOES_ONE_FAILS: &str = "
resources:
  marker: { type: none }
  stuck: { type: command, delete: ['false'], timeout: 1s }
";

#[tokio::test]
async fn promtool_accepts_the_alert_rules_and_they_fire_when_they_should() {
    let host = Container::of("services").file("/alerts.yml", shipped("config/prometheus/alerts.yml"));
    let host = host.file("/alerts_test.yml", include_str!("alerts_test.yml")).start().await;
    assert!(
        host.sh("promtool check rules /alerts.yml && promtool test rules /alerts_test.yml").await.contains("SUCCESS")
    );
}

#[tokio::test]
async fn prometheus_scrapes_a_worker_and_alerts_on_its_failed_delete() {
    let host = Container::of("services").with_binaries().env("WINDDOWN_STORE", "sqlite:///tmp/store.db");
    let host = host.file("/alerts.yml", shipped("config/prometheus/alerts.yml")).file("/prometheus.yml", PROMETHEUS);
    let script = "prometheus --config.file /prometheus.yml --web.listen-address 127.0.0.1:9090 &
                  exec winddown-stack worker --allow none,command --metrics 127.0.0.1:9464";
    let host = host.file("/stack.yaml", ONE_GOES_ONE_FAILS).script(script).start().await;
    let is_ready = || async { host.exec(&["curl", "--fail", "127.0.0.1:9464/readyz"]).await.code == 0 };
    host.wait_until("the worker's readiness", is_ready).await;
    host.sh("winddown-stack delete /stack.yaml --name shop --detach --yes").await;
    host.exec(&[STACK, "wait", "shop"]).await.exits(1);

    let log = host.logs().await;
    for line in [
        r#"store="sqlite:///tmp/store.db" allow="none,command""#,
        r#"a delete failed stack="shop""#,
        r#"resource="stuck""#,
    ] {
        assert!(log.contains(line), "no `{line}` in {log}");
    }

    let holds = async |query| {
        host.exec(&["promtool", "query", "instant", "http://127.0.0.1:9090", query]).await.stdout.contains("=>")
    };
    for query in [
        r#"ALERTS{alertname="WinddownDeleteFailed", alertstate="firing"}"#,
        r#"sum(winddown_deletes_total{outcome!="failed"}) == 1"#,
        r#"winddown_store_latency_seconds_bucket{outcome="ok"}"#,
    ] {
        eventually(query, || holds(query)).await;
    }
    host.sh("curl --silent --fail 127.0.0.1:9464/metrics | promtool check metrics").await;
}

#[tokio::test]
async fn a_worker_that_has_no_store_yet_is_healthy_but_not_ready() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let store = format!("postgres://nobody@{}/none", silent.local_addr().unwrap());
    let sandbox = Sandbox::new();
    let arguments = ["worker", "--store", &store, "--metrics", "127.0.0.1:0", "--log-format", "json"];
    let mut worker = Running::start(&mut sandbox.command(STACK, &arguments));
    worker.wait_for_stderr("serving metrics").await;
    let line: serde_json::Value = serde_json::from_str(worker.stderr().lines().next().unwrap()).unwrap();
    let address = line["address"].as_str().unwrap();

    let client = reqwest::Client::builder().tls_certs_only([]).build().unwrap();
    let status = async |path| client.get(format!("http://{address}/{path}")).send().await.unwrap().status().as_u16();
    assert_eq!([status("healthz").await, status("readyz").await, status("metrics").await], [200, 503, 200]);
}

#[tokio::test]
async fn a_metrics_address_that_cannot_be_served_is_bad_usage() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for address in [&taken.local_addr().unwrap().to_string(), "9464"] {
        let worker = Sandbox::new().run(STACK, &["worker", "--metrics", address]).await.exits(2);
        assert!(worker.stderr.contains(&format!("cannot serve metrics on `{address}`")), "{worker}");
    }
}
