//! Benchmarks of the fleet.

use winddown_integration::measure::Bench;

pub(crate) async fn run(_bench: &Bench) {}
