//! Benchmarks of the stack.

use winddown_integration::measure::Bench;

pub(crate) async fn run(_bench: &Bench) {}
