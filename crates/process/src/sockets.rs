//! Unix sockets that are bound to a path.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use crate::Process;

// The numbers and layouts are those of sock_diag(7).
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST: u16 = 1;
const UDIAG_SHOW_VFS: u32 = 2;
const UNIX_DIAG_VFS: u16 = 1;
const REQUEST_BYTES: u32 = 40;
/// The answer's `nlmsghdr` and `unix_diag_msg` come before its attributes.
const ATTRIBUTES_AT: usize = 32;
/// The kernel sends its own form of a device number, which differs from that of `stat`.
const MINOR_BITS: u32 = 20;

pub(crate) struct BoundSocket {
    /// As it was given to `bind`. It may lead elsewhere by now.
    pub(crate) path: PathBuf,
    inode: u32,
}

/// The sockets of a process's network namespace that are bound to a wanted path, by their links in `fd`.
pub(crate) fn bound_sockets(
    process: Process,
    is_wanted: impl Fn(&Path) -> bool,
) -> io::Result<BTreeMap<PathBuf, BoundSocket>> {
    let table = std::fs::read(format!("/proc/{}/net/unix", process.pid()))?;
    let socket = |row: &[u8]| {
        let (fields, path) = row.split_at(row.windows(2).position(|pair| pair == b" /")? + 1);
        let inode = str::from_utf8(fields).ok()?.split_whitespace().nth(6)?.parse().ok()?;
        let path = Path::new(OsStr::from_bytes(path));
        is_wanted(path).then(|| (format!("socket:[{inode}]").into(), BoundSocket { path: path.to_owned(), inode }))
    };
    Ok(table.split(|byte| *byte == b'\n').filter_map(socket).collect())
}

impl BoundSocket {
    /// The major and minor number of the file system that holds its file, which is itself asked nothing.
    /// The kernel tells this only of a socket in our own network namespace.
    pub(crate) fn device(&self) -> Option<(u32, u32)> {
        let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
        let kernel = rustix::net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol).ok()?;
        let (any_state, any_cookie) = ([0xff; 4], [0xff; 8]);
        let request: [&[u8]; 9] = [
            &REQUEST_BYTES.to_ne_bytes(),
            &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
            &NLM_F_REQUEST.to_ne_bytes(),
            &[0; 8],
            &[AddressFamily::UNIX.as_raw() as u8, 0, 0, 0],
            &any_state,
            &self.inode.to_ne_bytes(),
            &UDIAG_SHOW_VFS.to_ne_bytes(),
            &any_cookie,
        ];
        rustix::net::send(&kernel, &request.concat(), SendFlags::empty()).ok()?;
        // The kernel has answered by the time that `send` returns.
        let mut buffer = [0; 256];
        let (length, _) = rustix::net::recv(&kernel, &mut buffer, RecvFlags::DONTWAIT).ok()?;
        let answer = buffer.get(..length)?;
        let short = |at: usize| Some(u16::from_ne_bytes(*answer.get(at..)?.first_chunk()?));
        if short(4)? != SOCK_DIAG_BY_FAMILY || short(ATTRIBUTES_AT + 2)? != UNIX_DIAG_VFS {
            return None;
        }
        let device = u32::from_ne_bytes(*answer.get(ATTRIBUTES_AT + 8..)?.first_chunk()?);
        Some((device >> MINOR_BITS, device & ((1 << MINOR_BITS) - 1)))
    }
}
