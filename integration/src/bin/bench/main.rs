//! The benchmarks: `cargo xtask bench`.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod agent;
mod fleet;
mod janitor;
mod kubernetes;
mod peers;
mod stack;
mod troubled_apis;

use std::process::ExitCode;

use clap::Parser;
use winddown_integration::measure::Bench;

#[tokio::main]
async fn main() -> ExitCode {
    let bench = Bench::parse();
    if bench.is_small() {
        println!("These sizes show only that the benchmarks run. Their figures mean nothing.");
    }
    stack::run(&bench).await;
    agent::run(&bench).await;
    fleet::run(&bench).await;
    janitor::run(&bench).await;
    kubernetes::run(&bench).await;
    peers::run(&bench).await;
    if let Err(mistake) = bench.check_names() {
        eprintln!("error: {mistake}");
        return ExitCode::from(2);
    }
    ExitCode::SUCCESS
}
