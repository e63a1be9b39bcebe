//! W3C trace context, in from the environment and out to whatever the program calls.

use std::collections::HashMap;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TraceContextExt;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing_opentelemetry::OpenTelemetrySpanExt;

fn inherited() -> Context {
    let header = |name: &str| Some((name.to_owned(), std::env::var(name.to_uppercase()).ok()?));
    let headers: HashMap<_, _> = ["traceparent", "tracestate"].into_iter().filter_map(header).collect();
    TraceContextPropagator::new().extract_with_context(&Context::new(), &headers)
}

pub(super) fn root_span(command: &str) -> tracing::Span {
    let span = tracing::info_span!(parent: None, "command", otel.name = command);
    if !span.is_disabled() {
        // This fails only if traces are not exported, and then the parent has no use.
        let _ = span.set_parent(inherited());
    }
    span
}

/// The `TRACEPARENT` for a child: the current span, or what this program was given if it exports none.
pub fn traceparent() -> Option<String> {
    let current = tracing::Span::current().context();
    let context = if current.span().span_context().is_valid() { current } else { inherited() };
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&context, &mut headers);
    headers.remove("traceparent")
}
