//! Flink's HA layouts, verdicts and sweeps.
