//! Deletes a graph of resources in order, durably, without a stampede.

fn main() {}
