//! One process, told from every other that has had or will have its pid.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open, pidfd_send_signal};
use rustix::time::{ClockId, clock_gettime};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use winddown_core::ladder::Signal;

use crate::ProcessError;
use crate::table::Entry;

/// A process of this boot and pid namespace. Older processes sort first, so parents come before
/// their children. As text it reads `PID@START`.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Process {
    /// Clock ticks from boot.
    pub(crate) start: u64,
    pub(crate) pid: u32,
}

impl Process {
    /// The living process that has this pid now. A zombie is not living.
    pub fn find(pid: u32) -> Result<Option<Self>, ProcessError> {
        Ok(open(pid)?.map(|(_, entry)| entry.process))
    }

    /// Reads what `Display` wrote.
    pub fn parse(text: &str) -> Option<Self> {
        let (pid, start) = text.split_once('@')?;
        Some(Self { pid: pid.parse().ok()?, start: start.parse().ok()? })
    }

    /// Its pid.
    pub fn pid(self) -> u32 {
        self.pid
    }

    /// The time since it started, which may be up to a clock tick too long.
    pub fn age(self) -> Duration {
        since_boot().saturating_sub(Duration::from_millis(self.start.saturating_mul(1000) / procfs::ticks_per_second()))
    }

    /// Fails for init, a kernel thread, the calling process and its ancestors.
    pub fn ensure_stoppable(self) -> Result<(), ProcessError> {
        let protected = |what| Err(ProcessError::Protected { pid: self.pid, what });
        if self.pid == 1 {
            return protected("init");
        }
        if self.pid == std::process::id() {
            return protected("this program itself");
        }
        if Entry::read(self.pid)?.is_some_and(|entry| entry.in_kernel) {
            return protected("a kernel thread");
        }
        if lineage(std::process::id())?.contains(&self) {
            return protected("an ancestor of this program");
        }
        Ok(())
    }

    /// Its ancestors, eldest first, and then itself.
    pub fn lineage(self) -> Result<Vec<Self>, ProcessError> {
        lineage(self.pid)
    }

    /// Sends a signal, unless the process has ended.
    pub fn signal(self, signal: Signal) -> Result<(), ProcessError> {
        let Some(pidfd) = self.pidfd()? else { return Ok(()) };
        let sent = rustix::process::Signal::from_named_raw(signal.number())
            .map_or(Err(Errno::INVAL), |signal| pidfd_send_signal(pidfd, signal));
        match sent {
            Ok(()) | Err(Errno::SRCH) => Ok(()),
            Err(errno) => Err(ProcessError::system(format!("send {signal} to pid {}", self.pid), errno)),
        }
    }

    /// Returns when the process has ended.
    pub async fn ended(self) -> Result<(), ProcessError> {
        let Some(pidfd) = self.pidfd()? else { return Ok(()) };
        let failed = |cause: io::Error| ProcessError::system(format!("wait for pid {}", self.pid), cause);
        // Tokio has no safe way to wait on a descriptor of a kind that it does not know.
        #[allow(unsafe_code)]
        // SAFETY: an `OwnedFd` keeps one open descriptor until it is dropped, and the `AsyncFd` owns it.
        let pidfd = unsafe { AsyncFd::register_with_interest(pidfd, Interest::READABLE) };
        pidfd.map_err(|error| failed(error.into()))?.readable().await.map(drop).map_err(failed)
    }

    // Opened for each use and not kept: a service may have more processes than we may have files.
    pub(crate) fn pidfd(self) -> Result<Option<OwnedFd>, ProcessError> {
        Ok(open(self.pid)?.filter(|(_, entry)| entry.process == self).map(|(pidfd, _)| pidfd))
    }
}

impl std::fmt::Display for Process {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}@{}", self.pid, self.start)
    }
}

pub(crate) fn since_boot() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default()
}

fn lineage(pid: u32) -> Result<Vec<Process>, ProcessError> {
    let mut line = Vec::new();
    let mut next = Entry::read(pid)?;
    while let Some(entry) = next.filter(|entry| !line.contains(&entry.process)) {
        line.push(entry.process);
        next = Entry::read(entry.parent)?;
    }
    line.reverse();
    Ok(line)
}

/// The pidfd is opened first, so an entry that matches an earlier sighting proves that it is the same process's.
fn open(pid: u32) -> Result<Option<(OwnedFd, Entry)>, ProcessError> {
    let Some(raw) = i32::try_from(pid).ok().and_then(Pid::from_raw) else { return Ok(None) };
    let pidfd = match pidfd_open(raw, PidfdFlags::empty()) {
        Ok(pidfd) => pidfd,
        // The last two are the answers, by kernel version, for an id that is only a thread's.
        Err(Errno::SRCH | Errno::INVAL | Errno::NOENT) => return Ok(None),
        Err(errno) => return Err(ProcessError::system(format!("open pid {pid}"), errno)),
    };
    match Entry::read(pid)? {
        Some(entry) => Ok(Some((pidfd, entry))),
        None if ends_within(&pidfd, Duration::from_millis(200)) => Ok(None),
        // Alive, and hidden by `hidepid`: that must not pass for gone.
        None => Err(ProcessError::system(format!("see pid {pid} in /proc"), Errno::ACCESS)),
    }
}

pub(crate) fn ends_within(pidfd: &OwnedFd, time: Duration) -> bool {
    use rustix::event::{PollFd, PollFlags, poll};
    let deadline = std::time::Instant::now() + time;
    loop {
        let left = deadline.saturating_duration_since(std::time::Instant::now()).try_into().ok();
        match poll(&mut [PollFd::new(pidfd, PollFlags::IN)], left.as_ref()) {
            Err(Errno::INTR) => {}
            ready => return ready == Ok(1),
        }
    }
}

/// The kernel's name for this boot. A [`Process`] of another boot is gone.
pub fn boot_id() -> Result<String, ProcessError> {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
    Ok(id.map_err(|cause| ProcessError::system("read the boot id", cause))?.trim().to_owned())
}

/// The name of the caller's pid namespace. A [`Process`] means nothing in another.
pub fn pid_namespace() -> Result<String, ProcessError> {
    let link = std::fs::read_link("/proc/self/ns/pid");
    Ok(link.map_err(|cause| ProcessError::system("read the pid namespace", cause))?.display().to_string())
}
