//! What `--metrics` serves.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use opentelemetry_prometheus_text_exporter::PrometheusExporter;

/// Whether the program can do its work now. Clones share one answer.
#[derive(Clone, Debug, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    /// Makes `/readyz` answer 200 or 503.
    pub fn set(&self, is_ready: bool) {
        self.0.store(is_ready, Ordering::Relaxed);
    }

    fn answer(&self) -> (StatusCode, &'static str) {
        if self.0.load(Ordering::Relaxed) {
            (StatusCode::OK, "ready\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
        }
    }
}

/// Serves until the process ends, on a thread of its own, so that scrapes and deletes never wait for each other.
pub(super) fn serve(address: &str, exporter: PrometheusExporter, readiness: Readiness) -> io::Result<SocketAddr> {
    let listener = match address.strip_prefix(':') {
        Some(port) => TcpListener::bind(format!("0.0.0.0:{port}"))?,
        None => TcpListener::bind(address)?,
    };
    let bound = listener.local_addr()?;
    listener.set_nonblocking(true)?;
    let routes = Router::new()
        .route("/metrics", get(async move || scrape(&exporter)))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(async move || readiness.answer()));
    let run = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await })
    };
    std::thread::Builder::new().name("metrics".to_owned()).spawn(|| {
        if let Err(error) = run() {
            tracing::error!(%error, "metrics are no longer served");
        }
    })?;
    Ok(bound)
}

fn scrape(exporter: &PrometheusExporter) -> Response {
    let mut text = Vec::new();
    match exporter.export(&mut text) {
        Ok(()) => ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
