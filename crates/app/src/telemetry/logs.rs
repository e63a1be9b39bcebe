//! The process's subscriber: events to standard error, spans to the tracer.

use std::sync::atomic::{AtomicBool, Ordering};

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::level_filters::LevelFilter;
use tracing::{Level, Metadata};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::SubscriberExt;

use crate::config::{LogFormat, LogLevel, Shared};

static LOGS_ARE_JSON: AtomicBool = AtomicBool::new(false);

/// Whether standard error is a stream of JSON lines, which a last error should not break.
pub(crate) fn logs_are_json() -> bool {
    LOGS_ARE_JSON.load(Ordering::Relaxed)
}

fn is_ours(metadata: &Metadata<'_>) -> bool {
    metadata.target().starts_with("winddown")
}

pub(super) fn install(settings: &Shared, traces: Option<&SdkTracerProvider>) {
    let ours = match settings.log_level {
        LogLevel::Off => LevelFilter::OFF,
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Trace => LevelFilter::TRACE,
    };
    // Other crates' detailed logs quote requests, credentials and all.
    let theirs = if ours >= LevelFilter::DEBUG { LevelFilter::WARN } else { LevelFilter::OFF };
    let is_logged = filter_fn(move |metadata| {
        metadata.is_event() && *metadata.level() <= if is_ours(metadata) { ours } else { theirs }
    });

    // Reporting a failed write would panic when standard error is a closed pipe.
    let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(false).log_internal_errors(false);
    let log = match settings.log_format {
        LogFormat::Text => log.with_target(false).boxed(),
        LogFormat::Json => log.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
    };
    LOGS_ARE_JSON.store(settings.log_format == LogFormat::Json && ours != LevelFilter::OFF, Ordering::Relaxed);

    let mut layers = vec![log.with_filter(is_logged.with_max_level_hint(ours)).boxed()];
    layers.extend(traces.map(|provider| {
        let is_traced = filter_fn(|metadata| is_ours(metadata) && *metadata.level() <= Level::INFO);
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("winddown"));
        layer.with_location(false).with_threads(false).with_filter(is_traced).boxed()
    }));
    // A second start in one process keeps the first subscriber.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layers));
}
