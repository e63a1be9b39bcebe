//! The exporters that the standard `OTEL_*` variables ask for.

use std::time::Duration;

use opentelemetry_otlp::{MetricExporter, SpanExporter, WithHttpConfig};

/// The specification's default for `OTEL_EXPORTER_OTLP_TIMEOUT`.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn span_exporter() -> Result<Option<SpanExporter>, String> {
    let build = |client| SpanExporter::builder().with_http().with_http_client(client).build();
    client_for("TRACES")?.map(build).transpose().map_err(|error| error.to_string())
}

pub(super) fn metric_exporter() -> Result<Option<MetricExporter>, String> {
    let build = |client| MetricExporter::builder().with_http().with_http_client(client).build();
    client_for("METRICS")?.map(build).transpose().map_err(|error| error.to_string())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty())
}

/// An HTTP client for one signal, or `None` if nobody asked for that signal.
fn client_for(signal: &str) -> Result<Option<reqwest::blocking::Client>, String> {
    let option = |name: &str| {
        variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{name}")).or(variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let endpoint = option("ENDPOINT");
    let is_wanted = match variable(&format!("OTEL_{signal}_EXPORTER")).as_deref() {
        None => endpoint.is_some(),
        Some("none") => false,
        Some(names) if names.split(',').any(|name| name.trim() == "otlp") => true,
        Some(other) => return Err(format!("OTEL_{signal}_EXPORTER is `{other}`; use `otlp` or `none`")),
    };
    if !is_wanted || variable("OTEL_SDK_DISABLED").as_deref() == Some("true") {
        return Ok(None);
    }
    if let Some(protocol) = option("PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
        return Err(format!("the protocol `{protocol}` is not supported; use http/protobuf, usually on port 4318"));
    }

    let timeout = option("TIMEOUT").and_then(|millis| millis.parse().ok()).map(Duration::from_millis);
    let mut builder = reqwest::blocking::Client::builder().timeout(timeout.unwrap_or(DEFAULT_TIMEOUT));
    if !endpoint.is_some_and(|endpoint| endpoint.starts_with("https:")) {
        // Reading the system's certificates takes longer than many a stop, and fails where there are none.
        builder = builder.tls_certs_only([]);
    }
    // A blocking client cannot be built on a thread that runs async tasks.
    let building = std::thread::Builder::new().spawn(|| builder.build()).map_err(|error| error.to_string())?;
    let built = building.join().map_err(|_| "the HTTP client could not be built")?;
    built.map(Some).map_err(|error| error.to_string())
}
