//! All processes of one service, followed as they fork, detach and die.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use winddown_core::ladder::Signal;

use crate::table::Entry;
use crate::{Process, ProcessError, Rule};

/// While we wait, searches for new children begin this far apart, and slow down to [`SLOWEST_SEARCH`].
const FASTEST_SEARCH: Duration = Duration::from_millis(50);
const SLOWEST_SEARCH: Duration = Duration::from_millis(500);
/// A tree that still grows after so many rounds of freezing is killed as it stands, and again later.
const FREEZE_ROUNDS: usize = 8;
const SURVIVORS_NAMED: usize = 5;

/// The processes of one service.
///
/// A process is a member if it was named as one, matches a [`Rule`], is a member's child, is in a
/// session that a member began, or was orphaned in a process group that a member began. It stays one
/// wherever it moves. Init and the calling process never are.
///
/// A process that left its parent, session and group before the first search is found only by a rule.
#[derive(Debug, Default)]
pub struct Tree {
    main: BTreeSet<Process>,
    /// Members as of the last search, and those named since.
    known: BTreeSet<Process>,
    living: BTreeMap<u32, Entry>,
    /// Members, perhaps dead by now, whose session or group had processes at the last search.
    leaders: BTreeMap<u32, Process>,
    /// Processes older than every member, which so cannot be descendants and need no second look.
    elders: BTreeMap<u32, Entry>,
    rules: Vec<Rule>,
    /// Why the last search could not tell whether some process matches a rule.
    doubt: Option<ProcessError>,
    takes_own_children: bool,
    /// The signal of the current rung, and who has had it.
    sending: Option<(Signal, BTreeSet<Process>)>,
    pub(crate) environment: Vec<(String, String)>,
}

impl Tree {
    /// A tree with no members yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the main process, which is the one that gets a rung's signal.
    pub fn with_main(mut self, process: Process) -> Result<Self, ProcessError> {
        self.main.insert(process);
        self.with_member(process)
    }

    /// Adds a process that is known to belong.
    pub fn with_member(mut self, process: Process) -> Result<Self, ProcessError> {
        // The guard is about who has the pid now, so it does not apply to a process that has ended.
        if process.pidfd()?.is_some() {
            process.ensure_stoppable()?;
            self.known.insert(process);
        }
        Ok(self)
    }

    /// Adds a rule. If no main process was named, the eldest matches of the first rule stand in.
    #[must_use]
    pub fn with_rule(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }

    /// Sets a variable for the commands that rungs run.
    #[must_use]
    pub fn with_variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    pub(crate) fn with_own_children(mut self) -> Self {
        self.takes_own_children = true;
        self
    }

    /// The members that were alive at the last search, eldest first.
    pub fn members(&self) -> impl Iterator<Item = Process> + '_ {
        self.known.iter().copied()
    }

    /// Whether the last search found no member.
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// Searches, and says whether that proves that no process is left. It is an error if there is no
    /// member, but a process that may match a rule could not be inspected.
    pub fn is_gone(&mut self) -> Result<bool, ProcessError> {
        if !self.is_settled() {
            self.search()?;
        }
        self.doubt.take().filter(|_| self.is_empty()).map_or(Ok(self.is_empty()), Err)
    }

    /// Whether no search could find anything again: there is no member to fork, and no rule.
    fn is_settled(&self) -> bool {
        self.is_empty() && self.rules.is_empty() && !self.takes_own_children
    }

    /// Names the members that were alive at the last search, each with its state.
    pub fn survivors(&self) -> String {
        let entries = self.members().filter_map(|process| self.living.get(&process.pid()));
        let describe = |entry: &Entry| format!("pid {} ({}, state {})", entry.process.pid(), entry.name, entry.state);
        let named = entries.take(SURVIVORS_NAMED).map(describe).collect::<Vec<_>>().join(", ");
        match self.living.len() {
            1 => format!("{named} survives"),
            count if count <= SURVIVORS_NAMED => format!("{named} survive"),
            count => format!("{named} and {} more survive", count - SURVIVORS_NAMED),
        }
    }

    /// Searches the process table: forgets members that have died, and adds new ones.
    pub fn search(&mut self) -> Result<(), ProcessError> {
        let mut table = Entry::all(std::mem::take(&mut self.elders))?;
        // A member that has become invisible to us is an error, not a death.
        for process in self.known.iter().filter(|process| !table.contains_key(&process.pid())) {
            process.pidfd()?;
        }
        self.leaders.retain(|pid, leader| table.get(pid).is_none_or(|holder| holder.process == *leader));
        let own_pid = std::process::id();
        let ties = ties(&table);

        let mut pending: Vec<u32> =
            self.leaders.keys().filter_map(|leader| ties.get(leader)).flatten().copied().collect();
        let (mut first_matches, mut doubts) = (BTreeSet::new(), Vec::new());
        for (&pid, entry) in &table {
            if self.known.contains(&entry.process) || (self.takes_own_children && entry.parent == own_pid) {
                pending.push(pid);
                // A member that was pinned may be the main process, which no pidfile has named.
                if self.main.is_empty() && matches!(self.matching_rule(entry), Ok(Some(0))) {
                    first_matches.insert(pid);
                }
                continue;
            }
            match self.matching_rule(entry) {
                Ok(Some(rule)) => {
                    pending.push(pid);
                    first_matches.extend((rule == 0).then_some(pid));
                }
                Ok(None) => {}
                Err(error) => doubts.push((pid, error)),
            }
        }
        let led: BTreeSet<u32> = table.values().flat_map(|entry| [entry.session, entry.group]).collect();
        self.living.clear();
        while let Some(pid) = pending.pop() {
            if let Some(entry) = table.remove(&pid).filter(|_| pid != 1 && pid != own_pid) {
                pending.extend(ties.get(&pid).into_iter().flatten());
                self.leaders.insert(pid, entry.process);
                self.living.insert(pid, entry);
            }
        }
        self.doubt = doubts.into_iter().find(|(pid, _)| !self.living.contains_key(pid)).map(|(_, error)| error);
        self.leaders.retain(|pid, _| led.contains(pid));
        self.known = self.living.values().map(|entry| entry.process).collect();
        // Any process can come to match a rule, by an exec.
        if let Some(eldest) = self.known.first().filter(|_| self.rules.is_empty()) {
            table.retain(|_, entry| entry.process.start < eldest.start);
            self.elders = table;
        }
        if self.main.is_empty() {
            let matches = first_matches.iter().filter_map(|pid| self.living.get(pid));
            self.main =
                matches.filter(|entry| !first_matches.contains(&entry.parent)).map(|entry| entry.process).collect();
        }
        Ok(())
    }

    fn matching_rule(&self, entry: &Entry) -> Result<Option<usize>, ProcessError> {
        for (index, rule) in self.rules.iter().enumerate() {
            if rule.matches(entry)? && entry.process.ensure_stoppable().is_ok() {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// The main process or, once it is dead, the members that have no parent among the members.
    pub(crate) fn heads(&self) -> Vec<Process> {
        let main: Vec<_> = self.main.intersection(&self.known).copied().collect();
        let orphans = self.living.values().filter(|entry| !self.living.contains_key(&entry.parent));
        if main.is_empty() { orphans.map(|entry| entry.process).collect() } else { main }
    }

    /// Searches, and begins a rung that sends `signal`, or one that sends none.
    ///
    /// KILL and CONT go to every member. Any other signal goes to the main process, and to its
    /// orphans once it is dead; CONT to every member follows, so that a frozen process can act on it.
    pub fn begin_rung(&mut self, signal: Option<Signal>) -> Result<(), ProcessError> {
        self.sending = signal.map(|signal| (signal, BTreeSet::new()));
        // A search that fails must not shield those that are known.
        let searched = self.search();
        self.send().and(searched)
    }

    fn send(&mut self) -> Result<(), ProcessError> {
        let heads = self.heads();
        let Some((signal, reached)) = &mut self.sending else { return Ok(()) };
        let signal = *signal;
        if signal == Signal::KILL {
            return self.kill();
        }
        let targets = if signal == Signal::CONT { self.known.iter().copied().collect() } else { heads };
        let new: Vec<_> = targets.into_iter().filter(|process| reached.insert(*process)).collect();
        let sent = signal_each(new.iter().copied(), signal);
        if !new.is_empty() && signal != Signal::CONT && signal != Signal::STOP {
            // A helper of another user may refuse this, and is no reason to cut the rung short.
            let _ = signal_each(self.members(), Signal::CONT);
        }
        sent
    }

    /// Freezes the members first, so that none forks a child that its death would hide from us.
    pub(crate) fn kill(&mut self) -> Result<(), ProcessError> {
        let mut frozen = BTreeSet::new();
        for _ in 0..FREEZE_ROUNDS {
            let new: Vec<_> = self.members().filter(|process| frozen.insert(*process)).collect();
            if new.is_empty() || signal_each(new.into_iter(), Signal::STOP).and_then(|()| self.search()).is_err() {
                break;
            }
        }
        signal_each(self.members(), Signal::KILL)
    }

    /// Returns once a search finds no member. Meanwhile the rung's signal goes to new orphans.
    pub async fn ended(&mut self) -> Result<(), ProcessError> {
        let mut pause = FASTEST_SEARCH;
        while !self.is_empty() {
            let heads = self.heads();
            let heads_ended = async {
                for head in heads {
                    head.ended().await?;
                }
                Ok::<(), ProcessError>(())
            };
            tokio::time::timeout(pause, heads_ended).await.unwrap_or(Ok(()))?;
            pause = (pause * 2).min(SLOWEST_SEARCH);
            self.search()?;
            self.send()?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

/// For each pid, the processes that belong to a tree if that one does.
fn ties(table: &BTreeMap<u32, Entry>) -> BTreeMap<u32, Vec<u32>> {
    let mut ties: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
    for (&pid, entry) in table {
        // A shell puts a whole pipeline in the group of its first command. The others still have
        // that shell as their parent, which tells them from orphans.
        let has_adopted =
            |parent: &Entry| parent.session != entry.session || (entry.parent == 1 && !parent.has_terminal);
        let orphaned = table.get(&entry.parent).map_or(entry.parent == 1, has_adopted);
        for head in [Some(entry.parent), Some(entry.session), orphaned.then_some(entry.group)].into_iter().flatten() {
            ties.entry(head).or_default().push(pid);
        }
    }
    ties
}

/// Signals all, whatever fails, and gives the first failure.
fn signal_each(processes: impl Iterator<Item = Process>, signal: Signal) -> Result<(), ProcessError> {
    let mut outcome = Ok(());
    for process in processes {
        outcome = outcome.and(process.signal(signal));
    }
    outcome
}
