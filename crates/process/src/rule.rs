//! Recognising a service's processes when no parent leads to them.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use crate::error::unless_gone;
use crate::owner::Owner;
use crate::table::Entry;
use crate::{Process, ProcessError};

/// The kernel keeps so many bytes of a process's name.
const NAME_LENGTH: usize = 15;

/// What sets one instance of a service apart from another.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Marker {
    /// Its working directory is this one.
    Directory(PathBuf),
    /// Its command line holds this phrase, as whole words.
    Phrase(String),
    /// It holds the Unix socket that is bound to this path.
    Socket(PathBuf),
    /// It is in the session that this pid began.
    Session(u32),
}

/// Matches a process of the caller's pid namespace by executable, user and markers, all together.
#[derive(Clone, Debug)]
pub struct Rule {
    executables: Vec<PathBuf>,
    users: Vec<u32>,
    markers: Vec<Marker>,
}

impl Rule {
    /// A rule for a process that runs one of `executables` (a path, or the file name of a program or
    /// a script) as one of the uids `users`, and has every one of `markers`. `None` if a list is empty.
    pub fn new(mut executables: Vec<PathBuf>, users: Vec<u32>, markers: Vec<Marker>) -> Option<Self> {
        let paths = executables.iter().filter(|executable| executable.is_absolute());
        let resolved: Vec<_> = paths.filter_map(|path| path.canonicalize().ok()).collect();
        executables.extend(resolved);
        let complete = !(executables.is_empty() || users.is_empty() || markers.is_empty());
        complete.then_some(Self { executables, users, markers })
    }

    /// Fails for a process that has the right executable and user but whose markers cannot be read.
    pub(crate) fn matches(&self, entry: &Entry) -> Result<bool, ProcessError> {
        let owner = Owner::of(entry.process)?.filter(|owner| self.users.contains(&owner.effective));
        let Some(owner) = owner.filter(|owner| !entry.in_kernel && !owner.in_container) else { return Ok(false) };
        let verdict = unless_gone(owner.inspect(|| self.inspect(entry)));
        Ok(verdict.map_err(|cause| ProcessError::system(format!("inspect pid {}", entry.process.pid()), cause))?
            == Some(true))
    }

    fn names(&self) -> impl Iterator<Item = &OsStr> {
        self.executables.iter().filter_map(|executable| executable.file_name())
    }

    fn inspect(&self, entry: &Entry) -> io::Result<bool> {
        if !self.runs_executable(entry)? {
            return Ok(false);
        }
        for marker in &self.markers {
            if !has_marker(entry, marker)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn runs_executable(&self, entry: &Entry) -> io::Result<bool> {
        let program = match link(entry.process, "exe") {
            // Without CAP_SYS_PTRACE nobody may read this link of a process that has changed its user.
            // The name that the kernel gave it at exec is then all that there is.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Ok(self.names().any(|name| is_named(entry, name)));
            }
            program => program?,
        };
        if self.executables.iter().any(|executable| program.ends_with(executable)) {
            return Ok(true);
        }
        // A script's process is named after it, and runs an interpreter with it as the first argument.
        let Some(name) = self.names().find(|name| is_named(entry, name)) else { return Ok(false) };
        Ok(command_line(entry.process)?.split('\0').nth(1).is_some_and(|script| Path::new(script).ends_with(name)))
    }
}

impl Process {
    /// Whether the process has this marker. One that has ended has none.
    pub fn has(self, marker: &Marker) -> Result<bool, ProcessError> {
        let entry = Entry::read(self.pid())?.filter(|entry| entry.process == self);
        let Some((entry, owner)) = entry.zip(Owner::of(self)?) else { return Ok(false) };
        let verdict = unless_gone(owner.inspect(|| has_marker(&entry, marker)));
        Ok(verdict.map_err(|cause| ProcessError::system(format!("inspect pid {}", self.pid()), cause))? == Some(true))
    }
}

fn is_named(entry: &Entry, name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    entry.name.as_bytes() == &name[..name.len().min(NAME_LENGTH)]
}

fn has_marker(entry: &Entry, marker: &Marker) -> io::Result<bool> {
    let process = entry.process;
    match marker {
        Marker::Session(leader) => Ok(entry.session == *leader),
        Marker::Directory(directory) => {
            let current = link(process, "cwd")?;
            Ok(current == *directory || directory.canonicalize().is_ok_and(|resolved| resolved == current))
        }
        Marker::Phrase(phrase) => {
            let words = |text: &str| text.replace('\0', " ").split_whitespace().collect::<Vec<_>>().join(" ");
            Ok(format!(" {} ", words(&command_line(process)?)).contains(&format!(" {} ", words(phrase))))
        }
        Marker::Socket(path) => {
            let table = std::fs::read(format!("/proc/{}/net/unix", process.pid()))?;
            let (table, ending) = (String::from_utf8_lossy(&table), format!(" {}", path.display()));
            let inodes = table.lines().filter_map(|row| row.strip_suffix(&ending)?.split_whitespace().nth(6));
            let sockets: Vec<_> = inodes.map(|inode| PathBuf::from(format!("socket:[{inode}]"))).collect();
            for file in std::fs::read_dir(format!("/proc/{}/fd", process.pid()))? {
                if unless_gone(std::fs::read_link(file?.path()))?.is_some_and(|target| sockets.contains(&target)) {
                    return Ok(true);
                }
            }
            Ok(false)
        }
    }
}

/// Where a link in `/proc/PID` leads, or led before an upgrade or a removal took the file away.
fn link(process: Process, name: &str) -> io::Result<PathBuf> {
    let target = std::fs::read_link(format!("/proc/{}/{name}", process.pid()))?;
    Ok(target.to_str().and_then(|text| text.strip_suffix(" (deleted)")).map(PathBuf::from).unwrap_or(target))
}

fn command_line(process: Process) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&std::fs::read(format!("/proc/{}/cmdline", process.pid()))?).into_owned())
}
