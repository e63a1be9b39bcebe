//! Finding a service's processes by its pidfile and its profile.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use winddown_core::ResourceError;
use winddown_core::text::printable;
use winddown_process::{Command, Marker, Pidfile, Process, ProcessError, Rule, Tree};

use crate::instance::Instance;
use crate::policy::Policy;
use crate::profile::{ProcessRule, Values};

/// A service's processes, as far as they can be known.
pub(crate) struct Search {
    pub(crate) tree: Tree,
    /// Whether an empty tree means anything: there is a rule, or the pidfile named the service.
    pub(crate) is_conclusive: bool,
    /// Whether the pidfile named the service at the start, alive or dead.
    pub(crate) was_named: bool,
    /// The process that the pidfile named at the start.
    pub(crate) main: Option<Process>,
    /// What was in the session of a dead main process. Those that no rule matches are not signalled.
    left_behind: Vec<Process>,
    pidfile: Option<KnownPidfile>,
}

struct KnownPidfile {
    path: PathBuf,
    directory: Option<Marker>,
    resembles: Option<Marker>,
    /// Whether the profile could tell the service from a stranger without the file.
    can_be_doubted: bool,
}

/// Whom a pidfile names.
#[derive(Clone, Copy)]
enum Claim {
    Unknown,
    Dead(u32),
    Service(Process),
    Stranger(Process),
}

impl KnownPidfile {
    fn claim(&self) -> Claim {
        let works_elsewhere =
            |process: Process| self.directory.as_ref().is_some_and(|marker| matches!(process.has(marker), Ok(false)));
        match Pidfile::read(&self.path) {
            Ok(Pidfile::Dead(pid)) => Claim::Dead(pid),
            Ok(Pidfile::Live(process)) if process.ensure_stoppable().is_ok() && !works_elsewhere(process) => {
                Claim::Service(process)
            }
            Ok(Pidfile::Live(process) | Pidfile::Stale(process)) => Claim::Stranger(process),
            Ok(_) => Claim::Unknown,
            Err(error) => {
                tracing::warn!("{}", printable(&error.to_string()));
                Claim::Unknown
            }
        }
    }

    fn remove(&self) -> Result<(), ResourceError> {
        match std::fs::remove_file(&self.path) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(ResourceError::retry(format!("cannot remove the stale pidfile {}: {error}", self.path.display())))
            }
            _ => Ok(()),
        }
    }
}

impl Search {
    /// Prepares the search, spending at most `limit` on the names of users. It changes nothing, and
    /// [`Tree::search`] has yet to be called.
    pub(crate) async fn within(limit: Duration, instance: &Instance, policy: &Policy) -> Result<Self, ProcessError> {
        let deadline = Instant::now() + limit;
        let values = Values { instance, profile: policy.profile.as_ref() };
        let rules = values.profile.map_or(&[][..], |profile| &profile.processes);
        let stated = values.profile.and_then(|profile| profile.pidfile.as_ref());
        let mut pidfile = policy.pidfile.clone().or_else(|| values.path(&stated?.path)).map(|path| KnownPidfile {
            path,
            directory: stated.and_then(|stated| values.path(stated.directory.as_ref()?)).map(Marker::Directory),
            resembles: stated.and_then(|stated| values.fill(stated.resembles.as_ref()?)).map(Marker::Phrase),
            can_be_doubted: false,
        });

        let claim = pidfile.as_ref().map_or(Claim::Unknown, KnownPidfile::claim);
        let (main, leader) = match claim {
            Claim::Service(process) => (Some(process), Some(process.pid())),
            Claim::Dead(pid) => (None, Some(pid)),
            Claim::Unknown | Claim::Stranger(_) => (None, None),
        };
        let mut tree = main.into_iter().try_fold(Tree::new(), Tree::with_main)?;
        let mut has_rule = false;
        for rule in rules {
            if let Some(rule) = build_rule(rule, values, leader, deadline).await {
                (tree, has_rule) = (tree.with_rule(rule), true);
            }
        }
        let left_behind = match (&pidfile, claim) {
            (Some(pidfile), Claim::Dead(pid)) => Pidfile::left_behind(Some(&pidfile.path), pid)?,
            _ => Vec::new(),
        };
        if let Some(pidfile) = &mut pidfile {
            pidfile.can_be_doubted = has_rule || pidfile.resembles.is_some();
        }
        Ok(Self {
            tree,
            is_conclusive: has_rule || leader.is_some(),
            was_named: leader.is_some(),
            main,
            left_behind,
            pidfile,
        })
    }

    /// Removes a pidfile that would mislead the agent, which believes any pid that it finds: it would
    /// signal a stranger, or wait for a zombie. Call it after a search.
    pub(crate) fn clear_misleading_pidfile(&self) -> Result<(), ResourceError> {
        let Some(pidfile) = &self.pidfile else { return Ok(()) };
        match pidfile.claim() {
            // While orphans live, the dead leader's pid is what a later stop would find them by.
            Claim::Dead(_) if self.tree.is_empty() && self.straggler().is_none() => {
                pidfile.remove().unwrap_or_else(|error| tracing::warn!("{}", printable(error.message())));
                Ok(())
            }
            Claim::Stranger(process)
                if pidfile.can_be_doubted && self.tree.members().all(|member| member != process) =>
            {
                let (path, pid) = (pidfile.path.display(), process.pid());
                if pidfile.resembles.as_ref().is_some_and(|marker| !matches!(process.has(marker), Ok(false))) {
                    return Err(ResourceError::give_up(format!(
                        "pid {pid} looks like the service but is younger than {path}"
                    )));
                }
                tracing::warn!("removing {}, because pid {pid} is not the service", printable(&path.to_string()));
                pidfile.remove()
            }
            _ => Ok(()),
        }
    }

    /// A process that a dead main process left in its session, and that still lives.
    pub(crate) fn straggler(&self) -> Option<Process> {
        self.left_behind
            .iter()
            .copied()
            .find(|process| Process::find(process.pid()).map_or(true, |now| now == Some(*process)))
    }

    /// The process that the pidfile names now, if that is the service's.
    pub(crate) fn named_now(&self) -> Option<Process> {
        match self.pidfile.as_ref()?.claim() {
            Claim::Service(process) => Some(process),
            _ => None,
        }
    }
}

/// `None` if a marker has no value here: a rule is never loosened to make it usable.
async fn build_rule(rule: &ProcessRule, values: Values<'_>, leader: Option<u32>, deadline: Instant) -> Option<Rule> {
    let directory = rule.directory.iter().map(|template| values.path(template).map(Marker::Directory));
    let socket = rule.socket.iter().map(|template| values.path(template).map(Marker::Socket));
    let phrases = rule.command_line.iter().map(|template| values.fill(template).map(Marker::Phrase));
    let session = rule.session_of_pidfile.then(|| leader.map(Marker::Session));
    let markers: Vec<_> = directory.chain(socket).chain(phrases).chain(session).collect::<Option<_>>()?;

    let mut users = Vec::new();
    for template in &rule.users {
        if let Some(name) = values.fill(template) {
            users.extend(uid_of(&name, deadline).await);
        }
    }
    if users.is_empty() {
        tracing::warn!("the service's user cannot be looked up; going by the owner of its directory or socket");
        users.extend(markers.iter().find_map(|marker| match marker {
            Marker::Directory(path) | Marker::Socket(path) => path.metadata().ok().map(|metadata| metadata.uid()),
            _ => None,
        }));
    }
    let executables = rule.executables.iter().filter_map(|template| values.fill(template));
    let executables = executables.map(PathBuf::from).filter(|path| path != Path::new(""));
    Rule::new(executables.collect(), users, markers)
}

/// Asks another process, which can be killed if a directory service does not answer.
async fn uid_of(user: &str, deadline: Instant) -> Option<u32> {
    if user == "root" {
        return Some(0);
    }
    timeout_at(deadline, Command::new(["id", "-u", "--", user]).run()).await.ok()?.ok()?.stdout.trim().parse().ok()
}
