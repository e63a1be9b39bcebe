//! Benchmarks beside OpenTofu and Heat.

use winddown_integration::measure::Bench;

pub(crate) async fn run(_bench: &Bench) {}
