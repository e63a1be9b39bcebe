//! Removes a tree through descriptors, holding only a few of them however deep it is.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustix::fs::{self, AtFlags, Dir, Mode, OFlags};
use rustix::io::Errno;
use winddown_core::ResourceError;

use super::entry::{Entry, failure, hold, status_of};
use super::identity::Inode;

/// How many of the innermost directories a message names.
const LEVELS_SHOWN: usize = 16;

/// Stops a removal on another thread when its caller's time runs out or its caller goes away.
pub(super) struct Leash {
    holder: Weak<()>,
    deadline: Instant,
}

impl Leash {
    /// The removal may go on while the first value lives.
    pub(super) fn new(time_left: Duration) -> (Arc<()>, Self) {
        let holder = Arc::new(());
        let leash = Self { holder: Arc::downgrade(&holder), deadline: Instant::now() + time_left };
        (holder, leash)
    }

    fn check(&self, entry: &Entry<'_>) -> Result<(), ResourceError> {
        if self.holder.strong_count() > 0 && Instant::now() < self.deadline {
            return Ok(());
        }
        let path = entry.path.display();
        Err(ResourceError::retry(format!("time ran out while removing {path}: it is large, or is being refilled")))
    }
}

pub(super) fn remove(entry: &Entry<'_>, leash: &Leash) -> Result<(), ResourceError> {
    let failed = |errno| failure("remove", entry.path, errno);
    let flags = if entry.is_directory() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    loop {
        leash.check(entry)?;
        // Linux unlinks only by name, so look once more just before. The handle keeps the inode
        // from being reused meanwhile.
        match hold(&entry.parent, entry.name) {
            Ok((_, status)) if Inode::of(&status) == Inode::of(&status_of(&entry.handle).map_err(failed)?) => {}
            Ok(_) | Err(Errno::NOENT) => return Ok(()),
            Err(errno) => return Err(failed(errno)),
        }
        match fs::unlinkat(&entry.parent, entry.name, flags) {
            Ok(()) | Err(Errno::NOENT) => return Ok(()),
            Err(Errno::NOTEMPTY | Errno::EXIST) => Walk::start(entry, leash)?.empty()?,
            Err(errno) => return Err(failed(errno)),
        }
    }
}

/// A directory between the top of the tree and the walk's position.
struct Level {
    name: OsString,
    inode: Inode,
    subdirectories_left: Vec<OsString>,
}

/// One pass over a tree. What is added behind it is left for the next pass.
struct Walk<'a> {
    top: &'a Entry<'a>,
    leash: &'a Leash,
    current: OwnedFd,
    levels: Vec<Level>,
}

impl<'a> Walk<'a> {
    fn start(top: &'a Entry<'a>, leash: &'a Leash) -> Result<Self, ResourceError> {
        let failed = |errno| failure("read", top.path, errno);
        let current = open_directory(&top.handle, OsStr::new(".")).map_err(failed)?;
        let inode = Inode::of(&status_of(&current).map_err(failed)?);
        let level = Level { name: OsString::new(), inode, subdirectories_left: Vec::new() };
        Ok(Self { top, leash, current, levels: vec![level] })
    }

    fn empty(mut self) -> Result<(), ResourceError> {
        self.unlink_files()?;
        while let Some(level) = self.levels.last_mut() {
            self.leash.check(self.top)?;
            match level.subdirectories_left.pop() {
                Some(name) => self.descend(name)?,
                None => self.ascend()?,
            }
        }
        Ok(())
    }

    /// Unlinks all that is not a directory, and notes the rest.
    fn unlink_files(&mut self) -> Result<(), ResourceError> {
        let unreadable = |errno| failure("read", &self.shown(OsStr::new("")), errno);
        let mut subdirectories = Vec::new();
        let listing = match Dir::read_from(&self.current) {
            Err(Errno::NOENT) => return Ok(()),
            listing => listing.map_err(unreadable)?,
        };
        for child in listing {
            self.leash.check(self.top)?;
            let child = child.map_err(unreadable)?;
            let name = OsStr::from_bytes(child.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            match fs::unlinkat(&self.current, name, AtFlags::empty()) {
                Ok(()) | Err(Errno::NOENT) => {}
                Err(Errno::ISDIR) => subdirectories.push(name.to_owned()),
                Err(Errno::BUSY) if self.is_mount_point(name) => return Err(self.mount_in_the_way(name)),
                Err(errno) => return Err(failure("remove", &self.shown(name), errno)),
            }
        }
        if let Some(level) = self.levels.last_mut() {
            level.subdirectories_left = subdirectories;
        }
        Ok(())
    }

    fn descend(&mut self, name: OsString) -> Result<(), ResourceError> {
        let directory = match open_directory(&self.current, &name) {
            Ok(directory) => directory,
            // It went, or something else took its name, which the next pass will find.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(()),
            // Removing an empty directory takes no right to read it.
            Err(Errno::ACCESS) if fs::unlinkat(&self.current, &name, AtFlags::REMOVEDIR).is_ok() => return Ok(()),
            Err(errno) => return Err(failure("read", &self.shown(&name), errno)),
        };
        let status = status_of(&directory).map_err(|errno| failure("look at", &self.shown(&name), errno))?;
        if status.stx_mnt_id != self.top.status.stx_mnt_id {
            return Err(self.mount_in_the_way(&name));
        }
        self.levels.push(Level { name, inode: Inode::of(&status), subdirectories_left: Vec::new() });
        self.current = directory;
        self.unlink_files()
    }

    /// Leaves the current directory and removes it, unless it is the top.
    fn ascend(&mut self) -> Result<(), ResourceError> {
        let (Some(left), Some(expected)) = (self.levels.pop(), self.levels.last()) else { return Ok(()) };
        let failed = |errno| failure("remove", &self.shown(&left.name), errno);
        let parent = open_directory(&self.current, OsStr::new("..")).map_err(failed)?;
        if Inode::of(&status_of(&parent).map_err(failed)?) != expected.inode {
            let moved = self.shown(&left.name);
            return Err(ResourceError::retry(format!("{} was moved while it was being removed", moved.display())));
        }
        match fs::unlinkat(&parent, &left.name, AtFlags::REMOVEDIR) {
            Ok(()) | Err(Errno::NOENT | Errno::NOTEMPTY | Errno::EXIST | Errno::NOTDIR) => {}
            Err(errno) => return Err(failed(errno)),
        }
        self.current = parent;
        Ok(())
    }

    fn is_mount_point(&self, name: &OsStr) -> bool {
        hold(&self.current, name).is_ok_and(|(_, status)| status.stx_mnt_id != self.top.status.stx_mnt_id)
    }

    fn mount_in_the_way(&self, name: &OsStr) -> ResourceError {
        let mount = self.shown(name);
        ResourceError::give_up(format!("{} is a mount point, which is never crossed; unmount it", mount.display()))
    }

    /// The path of `name` in the current directory, for a message.
    fn shown(&self, name: &OsStr) -> PathBuf {
        let mut path = self.top.path.to_owned();
        let hidden = self.levels.len().saturating_sub(LEVELS_SHOWN);
        if hidden > 1 {
            path.push("…");
        }
        path.extend(self.levels.iter().skip(hidden).map(|level| level.name.as_os_str()).chain([name]));
        path
    }
}

fn open_directory(parent: impl AsFd, name: &OsStr) -> Result<OwnedFd, Errno> {
    fs::openat(parent, name, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}
