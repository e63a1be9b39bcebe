//! Standing in for a command.

use std::process::ExitStatus;
use std::time::Duration;

use winddown_core::ladder::Signal;

use crate::identity::ends_within;
use crate::table::Entry;
use crate::{Command, Process, ProcessError, Tree};

/// Runs a command as if it were the caller: with the same input, output and process group, so that
/// whoever kills the caller's group kills it too. It blocks, and needs no runtime.
///
/// After `limit` it gives `None`, having killed the command and those of its descendants that are
/// still in the group. A daemon that it has started is left alone.
pub fn pass_through(command: &Command, limit: Option<Duration>) -> Result<Option<ExitStatus>, ProcessError> {
    let mut child = command.prepared().spawn().map_err(|cause| command.failed(cause))?;
    if let Some((limit, process)) = limit.zip(Process::find(child.id())?)
        && process.pidfd()?.is_some_and(|pidfd| !ends_within(&pidfd, limit))
    {
        let mut tree = Tree::new().with_main(process)?;
        tree.search()?;
        let own_group = rustix::process::getpgrp().as_raw_pid().cast_unsigned();
        for member in tree.members() {
            if member == process || Entry::read(member.pid())?.is_some_and(|entry| entry.group == own_group) {
                member.signal(Signal::KILL)?;
            }
        }
        return Ok(None);
    }
    child.wait().map(Some).map_err(|cause| command.failed(cause))
}
