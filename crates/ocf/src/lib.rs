//! Calling and wrapping OCF agents.
