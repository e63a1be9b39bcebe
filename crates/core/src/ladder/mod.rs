//! Stopping rung by rung, inside one deadline.
