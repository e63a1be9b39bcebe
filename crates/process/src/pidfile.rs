//! What a pidfile proves.

use std::io::{ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use crate::identity::since_boot;
use crate::owner::Owner;
use crate::table::Entry;
use crate::{Process, ProcessError};

/// File times come from a clock that lags by up to a scheduler tick.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

/// A file server's clock may run so far ahead of ours.
const MOST_AHEAD: Duration = Duration::from_secs(2);

/// What a pidfile says, checked against the process that it names.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Pidfile {
    /// There is no file, or it is empty. That says nothing about the service.
    Missing,
    /// It names this pid, which no process has.
    Dead(u32),
    /// It names a process that started after the file was written, and so has only inherited the pid.
    Stale(Process),
    /// It names this process.
    Live(Process),
}

impl Pidfile {
    /// Reads the pid on the first line of `path`.
    ///
    /// A file that belongs to a user other than root can name only that user's processes.
    /// Otherwise a service could have root stop anything.
    pub fn read(path: &Path) -> Result<Self, ProcessError> {
        let wrong = |problem: String| ProcessError::Pidfile { path: path.to_owned(), problem };
        let unreadable = |cause: std::io::Error| wrong(format!("cannot be read: {cause}"));
        let not_waiting_for_a_fifo = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
        let file = match std::fs::File::options().read(true).custom_flags(not_waiting_for_a_fifo).open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::Missing),
            opened => opened.map_err(unreadable)?,
        };
        if !file.metadata().map_err(unreadable)?.is_file() {
            return Err(wrong("is not a regular file".to_owned()));
        }
        let mut head = Vec::new();
        (&file).take(256).read_to_end(&mut head).map_err(unreadable)?;
        let metadata = file.metadata().map_err(unreadable)?;
        let head = String::from_utf8_lossy(&head);
        let Some(line) = head.trim_start_matches('\u{feff}').trim().lines().next() else { return Ok(Self::Missing) };
        let pid = line.trim().parse().ok().filter(|pid| (1..=i32::MAX.cast_unsigned()).contains(pid));
        let pid = pid.ok_or_else(|| wrong("does not have a pid, alone, on its first line".to_owned()))?;

        let Some(process) = Process::find(pid)? else { return Ok(Self::Dead(pid)) };
        let whole_seconds_only = if metadata.mtime_nsec() == 0 { Duration::from_secs(1) } else { Duration::ZERO };
        let slack = CLOCK_SLACK + whole_seconds_only;
        let written = metadata.modified().map_err(unreadable)?;
        // A file from the future was written under another clock, perhaps before a reboot.
        if written.elapsed().map_or_else(|ahead| ahead.duration() > MOST_AHEAD, |age| age > process.age() + slack) {
            return Ok(Self::Stale(process));
        }
        let Some(owner) = Owner::of(process)? else { return Ok(Self::Dead(pid)) };
        // Whoever owns a link chooses the file, and so the pid.
        let authors = [metadata.uid(), path.symlink_metadata().map_err(unreadable)?.uid()];
        match authors.into_iter().find(|uid| *uid != 0 && !owner.includes(*uid)) {
            None => Ok(Self::Live(process)),
            Some(uid) => Err(wrong(format!("belongs to uid {uid}, but pid {pid} does not"))),
        }
    }

    /// What a file that named `pid` just now would say.
    pub fn of_pid(pid: u32) -> Result<Self, ProcessError> {
        Ok(Process::find(pid)?.map_or(Self::Dead(pid), Self::Live))
    }

    /// The processes still in the session of `dead_pid`, unless a `file` named it before this boot.
    /// That is too weak a tie to signal them by, but enough to doubt that the service is down.
    pub fn left_behind(file: Option<&Path>, dead_pid: u32) -> Result<Vec<Process>, ProcessError> {
        let age = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok()?.elapsed().ok();
        if file.is_some_and(|path| age(path).is_none_or(|age| age > since_boot())) {
            return Ok(Vec::new());
        }
        let table = Entry::all(Default::default())?.into_values();
        Ok(table.filter(|entry| entry.session == dead_pid).map(|entry| entry.process).collect())
    }
}

/// Why one of [`Pidfile::left_behind`] keeps a service from counting as down.
pub fn survives_its_leader(orphan: Process) -> String {
    format!("pid {} survives in the dead service's session", orphan.pid())
}
