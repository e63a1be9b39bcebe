//! How a stack file names a process.

use std::path::{Path, PathBuf};

use winddown_core::{Footprint, Origin, PropertyError};
use winddown_process::{Pidfile, Process, ProcessError};

use super::Fields;

pub(super) enum Name {
    Pid(u32),
    /// An absolute path.
    Pidfile(String),
}

impl Name {
    pub(super) fn new(fields: &Fields, directory: &Path) -> Result<Self, PropertyError> {
        match (fields.pid, fields.pidfile.as_deref()) {
            (Some(1), None) => Err(PropertyError::field("pid", "refusing to stop pid 1, which is init")),
            (Some(pid), None) if pid == 0 || i32::try_from(pid).is_err() => {
                Err(PropertyError::field("pid", format!("{pid} is not a pid")))
            }
            (Some(pid), None) => Ok(Self::Pid(pid)),
            (None, Some(path)) if path.trim().is_empty() => Err(PropertyError::field("pidfile", "the path is empty")),
            (None, Some(path)) if path.starts_with('~') => {
                Err(PropertyError::field("pidfile", "`~` is not expanded; write the whole path"))
            }
            (None, Some(path)) => {
                let path = directory.join(path).components().collect::<PathBuf>().into_os_string().into_string();
                path.map(Self::Pidfile).map_err(|_| PropertyError::field("pidfile", "the path is not UTF-8"))
            }
            _ => Err(PropertyError::new("a process needs either `pidfile` or `pid`, and not both")),
        }
    }

    /// Who holds the name now.
    pub(super) fn look_up(&self) -> Result<Pidfile, ProcessError> {
        match self {
            Self::Pid(pid) => Pidfile::of_pid(*pid),
            Self::Pidfile(path) => Pidfile::read(Path::new(path)),
        }
    }

    pub(super) fn file(&self) -> Option<&Path> {
        if let Self::Pidfile(path) = self { Some(Path::new(path)) } else { None }
    }

    /// The name and, if a process has it, that one's place in the family tree: stopping a parent
    /// stops its children. Fails for a process that must never be stopped.
    pub(super) fn footprints(&self, origin: &Origin) -> Result<Vec<Footprint>, PropertyError> {
        let (field, value) = match self {
            Self::Pid(pid) => ("pid", pid.to_string()),
            Self::Pidfile(path) => ("pidfile", path.clone()),
        };
        let wrong = |error: ProcessError| PropertyError::field(field, error.to_string());
        let mut footprints = vec![Footprint::new(field, [value])];
        if origin.on_this_host()
            && let Pidfile::Live(process) = self.look_up().map_err(wrong)?
        {
            process.ensure_stoppable().map_err(wrong)?;
            let lineage = process.lineage().map_err(wrong)?;
            // An empty lineage, of a process that has just ended, would contain every other.
            if !lineage.is_empty() {
                footprints.push(Footprint::new("process", lineage.iter().map(Process::to_string)));
            }
        }
        Ok(footprints)
    }
}
