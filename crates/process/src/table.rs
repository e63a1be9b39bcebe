//! The process table, as `/proc` shows it.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::DirEntryExt;

use procfs::FromRead;
use procfs::process::{Stat, StatFlags};

use crate::error::unless_gone;
use crate::{Process, ProcessError};

/// A living process's row in the process table.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) process: Process,
    pub(crate) parent: u32,
    pub(crate) group: u32,
    pub(crate) session: u32,
    pub(crate) name: String,
    pub(crate) state: char,
    pub(crate) in_kernel: bool,
    pub(crate) has_terminal: bool,
    /// That of its directory, if it was found by listing `/proc`.
    inode: u64,
}

impl Entry {
    pub(crate) fn read(pid: u32) -> Result<Option<Self>, ProcessError> {
        let failed = |cause| ProcessError::system(format!("read /proc/{pid}/stat"), cause);
        let mut line = [0; 2048];
        let read =
            std::fs::File::open(format!("/proc/{pid}/stat")).and_then(|mut file| io::Read::read(&mut file, &mut line));
        let Some(length) = unless_gone(read).map_err(failed)? else { return Ok(None) };
        let stat = Stat::from_read(&line[..length]).map_err(|error| failed(io::Error::other(error)))?;
        // A process whose first thread has ended shows as a zombie while its other threads run on.
        let dead = matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1;
        Ok((!dead).then(|| Self {
            process: Process { start: stat.starttime, pid },
            parent: stat.ppid.cast_unsigned(),
            group: stat.pgrp.cast_unsigned(),
            session: stat.session.cast_unsigned(),
            in_kernel: stat.flags & StatFlags::PF_KTHREAD.bits() != 0,
            name: stat.comm,
            state: stat.state,
            has_terminal: stat.tty_nr != 0,
            inode: 0,
        }))
    }

    /// Every living process that the caller may see, by pid. An entry of `earlier` is taken over
    /// unread if its pid has not changed hands, which would have given it another inode.
    pub(crate) fn all(mut earlier: BTreeMap<u32, Self>) -> Result<BTreeMap<u32, Self>, ProcessError> {
        let failed = |cause| ProcessError::system("list /proc", cause);
        let mut table = BTreeMap::new();
        for item in std::fs::read_dir("/proc").map_err(failed)? {
            let item = item.map_err(failed)?;
            let Some(pid) = item.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
            let inode = item.ino();
            let unchanged = earlier.remove(&pid).filter(|entry| entry.inode == inode);
            match unchanged.map_or_else(|| Self::read(pid), |entry| Ok(Some(entry))) {
                Ok(entry) => table.extend(entry.map(|entry| (pid, Self { inode, ..entry }))),
                // Another user's, under `hidepid=1`.
                Err(ProcessError::System { cause, .. }) if cause.kind() == io::ErrorKind::PermissionDenied => {}
                Err(error) => return Err(error),
            }
        }
        Ok(table)
    }
}
