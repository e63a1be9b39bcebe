//! What every call to every backend gets: validation, a deadline and a latency metric.

use std::sync::Arc;
use std::time::{Duration, Instant};

use opentelemetry::KeyValue;
use opentelemetry::metrics::Histogram;
use winddown_core::async_trait;
use winddown_core::store::{
    Commit, CoordinationStore, Entry, Key, Session, SessionId, StoreError, Transaction, Version,
};
use winddown_core::text::{format_duration, printable};

use crate::support::{is_session_id, unavailable};
use crate::without_secrets;

/// From a read of a cached page to a call that runs into its deadline.
const LATENCY_BUCKETS: [f64; 12] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0];

/// Wraps a backend, which may then assume well-formed requests that are not empty.
pub(crate) fn guard(
    store: impl CoordinationStore + 'static,
    backend: &'static str,
    call_time: Duration,
    url: &str,
) -> Arc<dyn CoordinationStore> {
    let latency = opentelemetry::global::meter("winddown")
        .f64_histogram("winddown.store.latency")
        .with_description("How long calls to the store take")
        .with_unit("s")
        .with_boundaries(LATENCY_BUCKETS.to_vec())
        .build();
    Arc::new(Guarded { store, backend, call_time, address: printable(&without_secrets(url)).into_owned(), latency })
}

struct Guarded<S> {
    store: S,
    backend: &'static str,
    call_time: Duration,
    address: String,
    latency: Histogram<f64>,
}

impl<S> Guarded<S> {
    async fn call<T>(
        &self,
        operation: &'static str,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let started = Instant::now();
        let result = tokio::time::timeout(self.call_time, call).await.unwrap_or_else(|_| {
            Err(unavailable(format!("{} did not answer within {}", self.address, format_duration(self.call_time))))
        });
        let labels = [
            KeyValue::new("backend", self.backend),
            KeyValue::new("operation", operation),
            KeyValue::new("outcome", if result.is_ok() { "ok" } else { "error" }),
        ];
        self.latency.record(started.elapsed().as_secs_f64(), &labels);
        result
    }
}

#[async_trait]
impl<S: CoordinationStore> CoordinationStore for Guarded<S> {
    async fn read(&self, keys: &[Key]) -> Result<Vec<Option<Entry>>, StoreError> {
        Key::validate_all(keys)?;
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        self.call("read", self.store.read(keys)).await
    }

    async fn list(&self, directory: &str) -> Result<Vec<String>, StoreError> {
        Key::validate_part(directory)?;
        self.call("list", self.store.list(directory)).await
    }

    async fn commit(&self, transaction: &Transaction) -> Result<Commit, StoreError> {
        transaction.validate()?;
        if transaction.operations().is_empty() {
            return Ok(Commit::Applied(Vec::new()));
        }
        self.call("commit", self.store.commit(transaction)).await
    }

    async fn open_session(&self, ttl: Duration) -> Result<Arc<dyn Session>, StoreError> {
        self.call("open_session", self.store.open_session(ttl)).await
    }

    async fn is_alive(&self, session: &SessionId) -> Result<bool, StoreError> {
        if !is_session_id(session.as_str()) {
            return Ok(false);
        }
        self.call("is_alive", self.store.is_alive(session)).await
    }

    async fn changed(&self, key: &Key, seen: Option<Version>) {
        match key.validate() {
            Ok(()) => self.store.changed(key, seen).await,
            // No commit can write such a key.
            Err(_) => std::future::pending().await,
        }
    }
}
