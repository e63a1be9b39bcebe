//! What `/proc/PID` tells of one process.

use std::io;
use std::path::PathBuf;

use crate::Process;
use crate::table::Entry;

const SURVIVORS_NAMED: usize = 5;

/// A process that was still there when a rung ended. `Display` reads `pid 12 (postgres, state D)`.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Lingering {
    /// Its pid.
    pub pid: u32,
    /// The kernel's name for it.
    pub name: String,
    /// The letter that `ps` shows.
    pub state: char,
    /// The function of the kernel in which it sleeps, if it does and we may know.
    pub wait_channel: Option<String>,
}

impl Lingering {
    /// How `process` stands now, unless it has ended.
    pub fn of(process: Process) -> Option<Self> {
        let entry = Entry::of(process)?;
        let channel = std::fs::read_to_string(format!("/proc/{}/wchan", process.pid())).ok();
        Some(Self {
            wait_channel: channel.filter(|name| !["", "0"].contains(&name.as_str())),
            ..Self::from_entry(&entry)
        })
    }

    pub(crate) fn from_entry(entry: &Entry) -> Self {
        Self { pid: entry.process.pid(), name: entry.name.clone(), state: entry.state, wait_channel: None }
    }
}

impl std::fmt::Display for Lingering {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "pid {} ({}, state {})", self.pid, self.name, self.state)
    }
}

/// Names the first few, and says that they survive.
pub(crate) fn survivors(all: &[Lingering]) -> String {
    let named = all.iter().take(SURVIVORS_NAMED).map(Lingering::to_string).collect::<Vec<_>>().join(", ");
    match all.len() {
        1 => format!("{named} survives"),
        count if count <= SURVIVORS_NAMED => format!("{named} survive"),
        count => format!("{named} and {} more survive", count - SURVIVORS_NAMED),
    }
}

/// Where a link in `/proc/PID` leads, or led before an upgrade or a removal took the file away.
pub(crate) fn link(process: Process, name: &str) -> io::Result<PathBuf> {
    let target = std::fs::read_link(format!("/proc/{}/{name}", process.pid()))?;
    Ok(target.to_str().and_then(|text| text.strip_suffix(" (deleted)")).map(PathBuf::from).unwrap_or(target))
}

/// Its arguments, each followed by a NUL.
pub(crate) fn command_line(process: Process) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&std::fs::read(format!("/proc/{}/cmdline", process.pid()))?).into_owned())
}

/// The directory in `/proc` and the mount namespace of a thread. Once the first has ended, only the others show them.
pub(crate) fn living_thread(pid: u32) -> Option<(PathBuf, PathBuf)> {
    let mut threads = std::fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten().map(|thread| thread.path());
    threads.find_map(|thread| std::fs::read_link(thread.join("ns/mnt")).ok().map(|namespace| (thread, namespace)))
}
