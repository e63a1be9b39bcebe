//! Tests and benchmarks against real servers.
