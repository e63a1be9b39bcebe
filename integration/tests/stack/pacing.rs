//! An API's troubles are its target's. The engine's simulation checks the same rules at full size and for speed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;
use winddown_integration::{Api, Reply, eventually, eventually_some, free_port};

use crate::{STACK, Site, outcome};

async fn target_once(site: &Site, state: &str) -> Value {
    eventually_some(&format!("a target that is {state}"), || async {
        let status = site.run(&["status", "rows", "--json"]).await;
        (status.code == 0).then(|| status.json()["targets"][0].clone()).filter(|target| target["state"] == state)
    })
    .await
}

fn refusals(api: &Api) -> usize {
    api.history().iter().filter(|request| request.status.is_some_and(|status| status >= 429)).count()
}

#[tokio::test]
async fn an_outage_is_shown_and_tested_by_single_calls_and_fails_nothing() {
    for status in [502, 503] {
        let site = Site::with_rows(Api::start(), 200, "concurrency: 8");
        let is_over = Arc::new(AtomicBool::new(false));
        let (has_ended, mut served) = (is_over.clone(), 0);
        site.api.intercept(move |_| {
            served += 1;
            (served > 100 && !has_ended.load(Ordering::Relaxed)).then(|| Reply::status(status))
        });
        let mut delete = site.start_delete();
        let target = target_once(&site, "down").await;
        assert!(target["cause"].as_str().unwrap().contains(&status.to_string()), "{target}");
        let explained = site.run(&["explain", "rows"]).await.success().stdout;
        assert!(explained.contains("the target api is down since"), "{explained}");

        let (before, began) = (refusals(&site.api), Instant::now());
        eventually("two trials", || async { refusals(&site.api) >= before + 2 }).await;
        // The calls that were under way, and then at most four a second.
        assert!(refusals(&site.api) - before <= 8 + 4 * (began.elapsed().as_secs() as usize + 1));
        is_over.store(true, Ordering::Relaxed);
        assert_eq!(outcome(&delete.wait().await.success().json()), "complete gone=200");
    }
}

#[tokio::test]
async fn a_server_that_refuses_connections_uses_up_no_attempts() {
    let url = format!("http://127.0.0.1:{}/%index%", free_port());
    let stack = format!("name: rows\nresources: {{rows: {{type: http, url: '{url}', count: 50, timeout: 4s}}}}");
    let report = Site::new(Api::start(), &stack).delete().await.json();
    assert_eq!(outcome(&report), "failed failed=50");
    for failure in report["failures"].as_array().unwrap() {
        let cause = failure["cause"].as_str().unwrap();
        assert!(cause.starts_with("timed out after 4s") && cause.contains("refused"), "{cause}");
    }
}

#[tokio::test]
async fn a_retry_after_pauses_every_process_on_the_store() {
    let site = Site::with_rows(Api::start(), 1, "");
    site.api.script("DELETE", "/rows/0", [Reply::status(429).header("retry-after", "200")]);
    let _paused = site.start_delete();
    assert!(target_once(&site, "paused").await["paused_until"].is_string());

    site.api.add(["/other"]);
    site.write("other.yaml", "name: other\nresources: {row: {type: http, url: API/other, target: api}}");
    let _other = site.sandbox.spawn(STACK, &["delete", "other.yaml", "--yes"]);
    let is_explained = || async { site.run(&["explain", "other"]).await.stdout.contains("api is paused until") };
    eventually("the other teardown to wait", is_explained).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(site.deleted_paths(), ["/rows/0"]);
}

#[tokio::test]
async fn an_overload_is_shown_by_explain_and_by_the_metrics() {
    let site = Site::with_rows(Api::start(), 20, "concurrency: 8");
    // No other call is answered, so the limit cannot grow back.
    let mut refusal = Some(Reply::status(503));
    site.api.intercept(move |_| refusal.take().or(Some(Reply::status(204).after(Duration::from_secs(600)))));
    let address = format!("127.0.0.1:{}", free_port());
    let store = format!("sqlite://{}", site.sandbox.path(".state/winddown/store.db").display());
    let mut worker =
        site.sandbox.spawn(STACK, &["worker", "--allow", "http", "--metrics", &address, "--store", &store]);
    worker.wait_for_stderr("worker ready").await;
    site.run(&["delete", "stack.yaml", "--yes", "--detach", "--store", &store]).await.success();

    assert_eq!(target_once(&site, "overloaded").await["limit"], 4);
    let explained = site.run(&["explain", "rows"]).await.success().stdout;
    assert!(explained.contains("the target api is overloaded, and gets 4 at a time"), "{explained}");
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let is_the_only_state = || async {
        let page = client.get(format!("http://{address}/metrics")).send().await.unwrap().text().await.unwrap();
        let raised = page.lines().filter(|line| line.starts_with("winddown_target_state{") && line.ends_with(" 1"));
        matches!(Vec::from_iter(raised)[..], [line] if line.contains(r#"state="overloaded""#))
    };
    eventually("the metric", is_the_only_state).await;
}

#[tokio::test]
async fn a_few_endless_conflicts_leave_the_limit_to_the_healthy() {
    let site = Site::with_rows(Api::builder().latency(Duration::from_millis(20)).start(), 505, "");
    for row in 0..5 {
        site.api.script("DELETE", &format!("/rows/{}", row * 20), [Reply::status(409).for_ever()]);
    }
    let _delete = site.start_delete();
    eventually("the healthy to go", || async { site.api.remaining().len() == 5 }).await;
    assert!(target_once(&site, "healthy").await["limit"].as_u64() >= Some(16));
}

#[tokio::test]
async fn accepted_deletes_that_never_settle_let_the_rest_finish() {
    let site = Site::with_rows(Api::start(), 100, "");
    for row in 0..64 {
        site.api.script("DELETE", &format!("/rows/{row}"), [Reply::status(202).for_ever()]);
    }
    let _delete = site.start_delete();
    eventually("the rest to go", || async { site.api.remaining().len() == 64 }).await;
}
