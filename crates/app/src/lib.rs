//! What Winddown's programs share: configuration, telemetry, exit codes.
