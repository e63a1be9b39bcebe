//! From a path as it was written to the one place that it means.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use winddown_core::{Footprint, Origin};

const SPACE: &str = "file";

/// The absolute path, with no `.`, `..` or trailing slash. The error is a message for a person.
pub(super) fn absolute(written: &str, origin: &Origin) -> Result<PathBuf, String> {
    if written.trim().is_empty() {
        return Err("the path is empty".to_owned());
    }
    if written.contains('\0') {
        return Err("a path cannot hold a NUL character".to_owned());
    }
    if written.starts_with('~') {
        return Err(format!(
            "`~` is not expanded, and a home directory is never deleted; write the full path, \
             or `./{written}` for a name that begins with `~`"
        ));
    }
    let mut path = origin.directory().to_owned();
    for component in Path::new(written).components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => step_up(&mut path, origin)?,
            other => path.push(other),
        }
    }
    Ok(path)
}

/// Refuses what `rm` does. With a parameter of `..`, `out/${name}` would be the whole project.
pub(super) fn check_ending(written: &str, path: &Path) -> Result<(), String> {
    match written.trim_end_matches('/').rsplit('/').next() {
        Some(dots @ ("." | "..")) => {
            Err(format!("refusing to delete a path that ends in `{dots}`; if you mean {}, write that", path.display()))
        }
        _ => Ok(()),
    }
}

/// After a link, `..` is one place to the reader and another to the kernel.
fn step_up(path: &mut PathBuf, origin: &Origin) -> Result<(), String> {
    if !origin.on_this_host() && !origin.directory().starts_with(&path) {
        return Err("`..` cannot be checked on another host; write the path without it".to_owned());
    }
    if origin.on_this_host() && path.is_symlink() {
        return Err(format!("`..` comes after {}, a symbolic link; write the path without it", path.display()));
    }
    path.pop();
    Ok(())
}

pub(super) fn is_plain_absolute(path: &Path) -> bool {
    path.is_absolute() && path.components().all(|component| component != Component::ParentDir)
}

/// `path` with the links among its parents resolved, as far as they exist.
pub(super) fn with_real_parents(path: &Path) -> PathBuf {
    let mut parents = path.ancestors().skip(1);
    let resolved = parents.find_map(|parent| Some(parent.canonicalize().ok()?.join(path.strip_prefix(parent).ok()?)));
    resolved.unwrap_or_else(|| path.to_owned())
}

pub(super) fn footprints(path: &Path, origin: &Origin) -> Vec<Footprint> {
    let mut footprints = vec![footprint(path)];
    if origin.on_this_host() {
        let real = with_real_parents(path);
        footprints.push(footprint(&real));
        // Retaining a link must protect what it points at, while deleting one removes nothing
        // there. A place inside the link's target, under a name with slashes that no file can have,
        // does both.
        if real.is_symlink()
            && let Ok(target) = real.canonicalize()
        {
            footprints.push(Footprint::new(SPACE, segments(&target).chain([real.to_string_lossy()])));
        }
    }
    footprints.dedup();
    footprints
}

fn footprint(path: &Path) -> Footprint {
    Footprint::new(SPACE, segments(path))
}

fn segments(path: &Path) -> impl Iterator<Item = Cow<'_, str>> {
    path.iter().skip(1).map(OsStr::to_string_lossy)
}
