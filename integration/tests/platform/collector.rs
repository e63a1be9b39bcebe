//! An OTLP receiver that decodes what it is sent, with the protocol's own message types.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::routing::post;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value::AsInt;
use prost::Message;

#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub(crate) service: String,
    pub(crate) host: String,
    pub(crate) name: String,
    pub(crate) trace: String,
    pub(crate) id: String,
    pub(crate) parent: String,
}

#[derive(Default)]
struct Received {
    spans: Vec<Span>,
    metrics: BTreeSet<String>,
}

type Shared = Arc<Mutex<Received>>;

pub(crate) struct Collector {
    pub(crate) url: String,
    received: Shared,
}

impl Collector {
    pub(crate) async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, received) = (format!("http://{}", listener.local_addr().unwrap()), Shared::default());
        let routes = Router::new().route("/v1/traces", post(take_spans)).route("/v1/metrics", post(take_metrics));
        tokio::spawn(axum::serve(listener, routes.with_state(received.clone())).into_future());
        Self { url, received }
    }

    pub(crate) fn spans(&self) -> Vec<Span> {
        self.received.lock().unwrap().spans.clone()
    }

    /// The name of every metric and, for counters, also each point as `name{key=value,…} count`.
    pub(crate) fn metrics(&self) -> BTreeSet<String> {
        self.received.lock().unwrap().metrics.clone()
    }
}

fn text(attribute: &KeyValue) -> Option<&str> {
    match attribute.value.as_ref()?.value.as_ref()? {
        Value::StringValue(text) => Some(text),
        _ => None,
    }
}

async fn take_spans(State(received): State<Shared>, body: Bytes) {
    for batch in ExportTraceServiceRequest::decode(body).unwrap().resource_spans {
        let attributes = batch.resource.unwrap().attributes;
        let identity = |key: &str| attributes.iter().find(|pair| pair.key == key).and_then(text).unwrap().to_owned();
        let spans = batch.scope_spans.into_iter().flat_map(|scope| scope.spans).map(|span| Span {
            service: identity("service.name"),
            host: identity("host.name"),
            name: span.name,
            trace: hex::encode(span.trace_id),
            id: hex::encode(span.span_id),
            parent: hex::encode(span.parent_span_id),
        });
        received.lock().unwrap().spans.extend(spans);
    }
}

async fn take_metrics(State(received): State<Shared>, body: Bytes) {
    let batches = ExportMetricsServiceRequest::decode(body).unwrap().resource_metrics;
    let metrics = &mut received.lock().unwrap().metrics;
    for metric in batches.into_iter().flat_map(|batch| batch.scope_metrics).flat_map(|scope| scope.metrics) {
        let points = if let Some(Data::Sum(sum)) = metric.data { sum.data_points } else { Vec::new() };
        for point in points {
            let label = |pair: &KeyValue| format!("{}={}", pair.key, text(pair).unwrap());
            let labels = Vec::from_iter(point.attributes.iter().map(label).collect::<BTreeSet<_>>()).join(",");
            let Some(AsInt(count)) = point.value else { panic!("{} is not a count", metric.name) };
            metrics.insert(format!("{}{{{labels}}} {count}", metric.name));
        }
        metrics.insert(metric.name);
    }
}
