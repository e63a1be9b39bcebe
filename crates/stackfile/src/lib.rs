//! Winddown's stack file: parse, check, expand.
