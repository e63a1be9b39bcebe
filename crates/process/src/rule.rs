//! Recognising a service's processes when no parent leads to them.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use crate::error::unless_gone;
use crate::inspect::{command_line, link};
use crate::owner::Owner;
use crate::sockets::bound_sockets;
use crate::table::{Entry, Table};
use crate::{Process, ProcessError};

/// The kernel keeps so many bytes of a process's name.
const NAME_LENGTH: usize = 15;
/// Less their versions. Any other program that has a script among its arguments may be an editor.
const INTERPRETERS: [&str; 13] =
    ["bash", "dash", "ksh", "lua", "node", "nodejs", "perl", "php", "python", "ruby", "sh", "tclsh", "zsh"];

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
    /// `None` for any user.
    users: Option<Vec<u32>>,
    markers: Vec<Marker>,
    takes_supervisor: bool,
}

impl Rule {
    /// A rule for a process that runs one of `executables` (a path, or the file name of a program or
    /// a script) as one of the uids `users`, and has every one of `markers`. `None` if a list is empty.
    pub fn new(executables: Vec<PathBuf>, users: Vec<u32>, markers: Vec<Marker>) -> Option<Self> {
        let rule = Self::for_any_user(executables, markers).filter(|_| !users.is_empty())?;
        Some(Self { users: Some(users), ..rule })
    }

    /// As [`Rule::new`], for a service whose workers run as whoever logs in.
    #[doc(hidden)]
    pub fn for_any_user(mut executables: Vec<PathBuf>, markers: Vec<Marker>) -> Option<Self> {
        let paths = executables.iter().filter(|executable| executable.is_absolute());
        let resolved: Vec<_> = paths.filter_map(|path| path.canonicalize().ok()).collect();
        executables.extend(resolved);
        let complete = !(executables.is_empty() || markers.is_empty());
        complete.then_some(Self { executables, users: None, markers, takes_supervisor: false })
    }

    /// Whether the parent of a match counts too, if it has the same name.
    #[doc(hidden)]
    #[must_use]
    pub fn taking_supervisor(self, takes_supervisor: bool) -> Self {
        Self { takes_supervisor, ..self }
    }

    /// The pids of the supervisors that it takes.
    pub(crate) fn supervisors(&self, table: &Table) -> Vec<u32> {
        let is_supervised = |entry: &&Entry| {
            self.takes_supervisor
                && table.get(&entry.parent).is_some_and(|parent| parent.name == entry.name)
                && matches!(self.matches(entry), Ok(true))
        };
        table.values().filter(is_supervised).map(|entry| entry.parent).collect()
    }

    /// Fails for a process that has the right executable and user but whose markers cannot be read.
    pub(crate) fn matches(&self, entry: &Entry) -> Result<bool, ProcessError> {
        let is_user = |owner: &Owner| self.users.as_ref().is_none_or(|users| users.contains(&owner.effective));
        let owner = Owner::of(entry.process)?.filter(is_user);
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
        // Run by its `#!` line, a script gives the process its name. Through `env` or by hand it does not.
        if !is_interpreter(&program) && !self.names().any(|name| is_named(entry, name)) {
            return Ok(false);
        }
        let line = command_line(entry.process)?;
        let is_ours = |script: &Path| {
            self.executables.iter().any(|executable| script.ends_with(executable))
                || self.names().any(|name| is_named(entry, name) && script.ends_with(name))
        };
        Ok(script_in(&line).is_some_and(is_ours))
    }
}

fn is_interpreter(program: &Path) -> bool {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    INTERPRETERS.contains(&name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.'))
}

/// The script that an interpreter's command line names: the first argument that belongs to no option.
fn script_in(command_line: &str) -> Option<&Path> {
    let mut arguments = command_line.split('\0').skip(1);
    loop {
        match arguments.next()? {
            "-c" | "-m" => return None,
            // Python's `-I` takes no value, and Perl's and Ruby's take a directory.
            "-I" if Path::new(arguments.clone().next()?).is_dir() => drop(arguments.next()),
            "-W" | "-X" | "-o" if !arguments.clone().next()?.contains('/') => drop(arguments.next()),
            option if option.starts_with('-') => {}
            script => return Some(Path::new(script)),
        }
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
            let sockets = bound_sockets(process, |bound| bound == path)?;
            for file in std::fs::read_dir(format!("/proc/{}/fd", process.pid()))? {
                if unless_gone(std::fs::read_link(file?.path()))?.is_some_and(|target| sockets.contains_key(&target)) {
                    return Ok(true);
                }
            }
            Ok(false)
        }
    }
}
