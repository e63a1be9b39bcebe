//! Finding the processes that keep a mount busy.
//!
//! A path alone would also name whoever works in the directory that the mount covers, and a device alone whoever
//! uses another mount of it. The kernel gives the id of the mount. No call here asks a file server anything.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use rustix::fs::{Mode, OFlags};

use crate::Process;
use crate::error::unless_gone;
use crate::inspect::living_thread;
use crate::mount_table::Row;
use crate::owner::Owner;
use crate::sockets::{BoundSocket, bound_sockets};

/// How one process uses the mounts that are to go.
#[derive(Default)]
pub(super) struct Uses {
    /// The ids of those that it holds.
    pub(super) mounts: BTreeSet<u64>,
    /// Whether descriptors that it has not yet received wait on one of its sockets. Nothing says what they are.
    pub(super) has_descriptors_in_flight: bool,
}

/// One look at all processes.
pub(super) struct Scan<'a> {
    rows: &'a [&'a Row],
    /// The sockets that were bound to a path below one of the mounts.
    sockets: OnceLock<BTreeMap<PathBuf, BoundSocket>>,
    /// The mounts of our own namespace.
    own_table: OnceLock<Vec<Row>>,
}

impl<'a> Scan<'a> {
    pub(super) fn new(rows: &'a [&'a Row]) -> Self {
        Self { rows, sockets: OnceLock::new(), own_table: OnceLock::new() }
    }

    /// A process that may not be inspected shows no use. The unmount then fails, which is the real check.
    pub(super) fn uses(&self, process: Process) -> Uses {
        let found = Mutex::new(Uses::default());
        let look = || found.lock().map_or(Ok(false), |mut found| self.look(process, &mut found).map(|()| true));
        if let Ok(Some(owner)) = Owner::of(process) {
            let _ = owner.inspect(look);
        }
        found.into_inner().unwrap_or_default()
    }

    fn look(&self, process: Process, found: &mut Uses) -> io::Result<()> {
        let thread = living_thread(process.pid()).map(|(directory, _)| directory.display().to_string());
        let place = thread.unwrap_or_else(|| format!("/proc/{}", process.pid()));
        for name in ["cwd", "root", "exe"] {
            let link = format!("{place}/{name}");
            if unless_gone(std::fs::read_link(&link))?.is_some_and(|path| self.deepest(&path, |_| true).is_some()) {
                found.mounts.extend(mount_of(Path::new(&link))?.filter(|id| self.has(*id)));
            }
        }
        for file in std::fs::read_dir(format!("{place}/fd"))? {
            let file = file?;
            let Some(target) = unless_gone(std::fs::read_link(file.path()))? else { continue };
            let details = format!("{place}/fdinfo/{}", file.file_name().display());
            if target.is_absolute() {
                found.mounts.extend(field(&details, "mnt_id:").filter(|id| self.has(*id)));
            } else if target.as_os_str().as_bytes().starts_with(b"socket:") {
                found.mounts.extend(self.sockets().get(&target).and_then(|socket| self.bound_on(&place, socket)));
                found.has_descriptors_in_flight |= field(&details, "scm_fds:").is_some_and(|count| count > 0);
            }
        }
        let maps = std::fs::read(format!("{place}/maps"))?;
        found.mounts.extend(maps.split(|byte| *byte == b'\n').filter_map(|line| self.mapped(line)));
        Ok(())
    }

    /// A mapping does not give its mount. The device and the path do, unless the mount covers a directory of its own
    /// file system. There the path must still lead to the mapped file.
    fn mapped(&self, line: &[u8]) -> Option<u64> {
        let (fields, name) = line.split_at(line.iter().position(|byte| *byte == b'/')?);
        let mut fields = str::from_utf8(fields).ok()?.split_whitespace();
        let ((major, minor), inode) = (fields.nth(3)?.split_once(':')?, fields.next()?.parse::<u64>().ok()?);
        let device = (u32::from_str_radix(major, 16).ok()?, u32::from_str_radix(minor, 16).ok()?);
        let path = Path::new(OsStr::from_bytes(name));
        let row = self.deepest(path, |row| row.device == device)?;
        let table = self.own_table.get_or_init(|| Row::all("/proc/self").unwrap_or_default());
        let is_in_doubt = table.contains(row) && !above(table, path, device).all(|other| self.has(other.id));
        let leads_to_it =
            || name.ends_with(b" (deleted)") || path.symlink_metadata().is_ok_and(|file| file.ino() == inode);
        (!is_in_doubt || (self.deepest(path, Row::has_server).is_none() && leads_to_it())).then_some(row.id)
    }

    fn sockets(&self) -> &BTreeMap<PathBuf, BoundSocket> {
        self.sockets.get_or_init(|| {
            let Ok(Some(us)) = Process::find(std::process::id()) else { return BTreeMap::new() };
            bound_sockets(us, |path| self.deepest(path, |_| true).is_some()).unwrap_or_default()
        })
    }

    /// For its process, the path that a socket was bound to may lead to another mount, or to another file if a mount
    /// has covered the socket since. Where following the path could wait for a server, the device alone must tell.
    fn bound_on(&self, place: &str, socket: &BoundSocket) -> Option<u64> {
        let (path, device) = (&socket.path, socket.device());
        if self.deepest(path, Row::has_server).is_some() {
            let table = Row::all(place).ok()?;
            let candidates = Vec::from_iter(above(&table, path, device?));
            let deepest = candidates.iter().max_by_key(|row| row.point.components().count())?;
            return candidates.iter().all(|row| self.has(row.id)).then_some(deepest.id);
        }
        let id = mount_of(&Path::new(place).join("root").join(path.strip_prefix("/").ok()?)).ok()??;
        self.rows.iter().any(|row| row.id == id && device.is_none_or(|device| device == row.device)).then_some(id)
    }

    fn deepest(&self, path: &Path, is_wanted: impl Fn(&Row) -> bool) -> Option<&Row> {
        self.rows.iter().copied().find(|row| path.starts_with(&row.point) && is_wanted(row))
    }

    fn has(&self, id: u64) -> bool {
        self.rows.iter().any(|row| row.id == id)
    }
}

/// The mounts through which a file of `device` may once have been reached at `path`.
fn above<'a>(table: &'a [Row], path: &'a Path, device: (u32, u32)) -> impl Iterator<Item = &'a Row> {
    table.iter().filter(move |row| row.device == device && path.starts_with(&row.point))
}

fn mount_of(path: &Path) -> io::Result<Option<u64>> {
    let handle = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    Ok(field(&format!("/proc/thread-self/fdinfo/{}", handle.as_raw_fd()), "mnt_id:"))
}

fn field(path: &str, key: &str) -> Option<u64> {
    std::fs::read_to_string(path).ok()?.lines().find_map(|line| line.strip_prefix(key)?.trim().parse().ok())
}
