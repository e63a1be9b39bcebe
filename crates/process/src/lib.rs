//! Linux process trees, signals and bounded commands.
