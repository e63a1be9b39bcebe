//! What Winddown's programs share: configuration, telemetry, exit codes.
//!
//! This crate serves the three programs and follows their needs. Libraries should use `winddown`.

mod cli;
mod config;
mod exit;
mod table;
mod telemetry;
mod terminal;

pub use cli::{CommonArgs, CommonCommand};
pub use config::{Config, Loader, Section};
pub use exit::{Exit, Failure, conclude};
pub use table::table;
pub use telemetry::{Readiness, Telemetry, traceparent};
pub use terminal::{confirm, note, print, print_json};
