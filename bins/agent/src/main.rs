//! Stops a service through an escalating ladder inside one deadline.

fn main() {}
