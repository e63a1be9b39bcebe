//! Relative paths of znodes and files, where the empty path is the top.

pub(crate) fn join(parent: &str, child: &str) -> String {
    match (parent, child) {
        ("", path) | (path, "") => path.to_owned(),
        _ => [parent, child].join("/"),
    }
}

pub(crate) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// The proper ancestors of a path, the nearest first, without the top.
pub(crate) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(at, _)| &path[..at])
}

/// What is left of `path` below `base`, by whole segments. It is empty for `base` itself.
pub(crate) fn below<'a>(base: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(base)?;
    if base.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

pub(crate) fn segments(path: &str) -> Vec<&str> {
    path.split_terminator('/').collect()
}

/// Whether a path names something below the top, and cannot lead anywhere else.
pub(crate) fn is_plain(path: &str) -> bool {
    path.split('/').all(|segment| !matches!(segment, "" | "." | ".."))
}

/// Drops the spaces and slashes that Flink ignores in a root or a cluster id.
pub(crate) fn normalise(path: &str) -> String {
    path.trim().split('/').filter(|segment| !segment.is_empty()).collect::<Vec<_>>().join("/")
}
