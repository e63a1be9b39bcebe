//! Removes the znodes and files that Flink leaves behind.

fn main() {}
