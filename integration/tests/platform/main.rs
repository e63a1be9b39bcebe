//! What the three programs share: configuration, telemetry and packages. And the harness itself.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod harness;
