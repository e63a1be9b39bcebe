//! Stopping the service behind an agent, and deciding whether it is down.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, timeout};
use winddown_core::ladder::{
    Action, Applied, Climb, Ladder, Progress, Rung, Signal, Standing, Step, StopLadder, Stoppable, Wait, climb,
};
use winddown_core::text::printable;
use winddown_core::{ResourceError, async_trait};
use winddown_process::{Command, count_stop, rung_environment, survives_its_leader, warn_if_shrunk};

use crate::code;
use crate::instance::{Instance, PARAMETER_PREFIX, Reply};
use crate::metadata::Harder;
use crate::policy::{AGENT_ALONE, Policy, Shutdown};
use crate::profile::Values;
use crate::search::Search;

/// Where only monitor can tell, it is asked this often at first, and then at doubling intervals.
const FIRST_POLL: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_secs(1);

/// One stop of one service.
pub(crate) struct Service<'a> {
    instance: &'a Instance,
    policy: &'a Policy,
    search: Search,
    shutdown: Shutdown,
    is_recovery: bool,
    echo: bool,
    harder: Option<Harder>,
    /// Whether the agent's own stop has nothing more to tidy.
    is_tidy: bool,
    /// Whether monitor's last word, with nothing done since, was "not running".
    seen_not_running: bool,
    /// Whether the agent's own stop has said that it cannot look at the service.
    agent_is_blind: bool,
    /// Whether any of the service's processes, or its pidfile, was ever seen.
    was_seen: bool,
}

/// A climb of this is only its last check.
struct NoRungs;

impl StopLadder for NoRungs {
    fn next(&self, _: &Progress<'_>) -> Option<Step> {
        None
    }
}

impl<'a> Service<'a> {
    pub(crate) fn new(instance: &'a Instance, policy: &'a Policy, mut search: Search, shutdown: Shutdown) -> Self {
        let is_tidy = !policy.agent_cleans_up();
        search.tree =
            instance.variables.iter().fold(search.tree, |tree, (name, value)| tree.with_variable(name, value));

        Self {
            instance,
            policy,
            search,
            shutdown,
            is_recovery: false,
            echo: false,
            harder: None,
            is_tidy,
            seen_not_running: false,
            agent_is_blind: false,
            was_seen: false,
        }
    }

    /// Passes the agent's output on, and tells it whether its last monitor failed.
    pub(crate) fn under_cluster(mut self, is_recovery: bool) -> Self {
        self.search.tree = self.search.tree.with_variable("WINDDOWN_RECOVERY", u8::from(is_recovery).to_string());
        Self { is_recovery, echo: true, ..self }
    }

    pub(crate) async fn stop(mut self, time: Duration) -> Result<Climb, ResourceError> {
        let started = Instant::now();
        let time_left = || time.saturating_sub(started.elapsed());
        let wrong = |error| ResourceError::give_up(format!("{error}"));
        let mut ladder = self.policy.ladder(self.shutdown).map_err(wrong)?;
        warn_if_shrunk(&ladder, time);

        // If this fails, so does the last check. The rungs still reach what was found.
        let found_nothing = matches!(self.search.tree.is_gone(), Ok(true));
        self.was_seen = self.search.was_named || !found_nothing;
        if found_nothing && self.search.is_conclusive {
            let climb = climb(&NoRungs, &mut self, time_left() / 2).await;
            if climb.failure.is_none() {
                count_stop(&climb);
                return Ok(climb);
            }
            // The search has missed a service that monitor sees, so it proves nothing.
            self.search.is_conclusive = false;
        }
        if !self.search.is_conclusive {
            tracing::info!("monitor only: none of the service's processes is known, so no signal is sent");
            if !ladder.allowed().iter().any(|rung| matches!(rung.action, Action::OwnStop(_) | Action::Command(_))) {
                ladder = AGENT_ALONE.parse().map_err(wrong)?;
            }
        }
        let ladder = self.with_declared_repeats(ladder, time / 10).await;
        let climb = climb(&ladder, &mut self, time_left()).await;
        count_stop(&climb);
        Ok(climb)
    }

    async fn with_declared_repeats(&mut self, ladder: Ladder, limit: Duration) -> Ladder {
        if ladder.allowed().iter().any(|rung| matches!(rung.action, Action::OwnStop(_)))
            && let Ok(Ok(output)) = timeout(limit, self.instance.command(["meta-data"]).run()).await
        {
            self.harder = Harder::declared_in(&output.stdout);
        }
        ladder.repeating_own_stop(self.harder.map_or(0, |harder| harder.repeats))
    }

    fn fill(&self, template: &str) -> Result<String, ResourceError> {
        let filled = Values { instance: self.instance, profile: self.policy.profile.as_ref() }.fill(template);
        filled.ok_or_else(|| ResourceError::give_up(format!("`{template}` names a parameter that has no value")))
    }

    fn own_stop(&self, step: &Step, changes: &BTreeMap<String, String>) -> Result<Command, ResourceError> {
        let changed = |(name, value): (&String, &String)| Ok((format!("{PARAMETER_PREFIX}{name}"), self.fill(value)?));
        let changes = changes.iter().map(changed).collect::<Result<Vec<_>, ResourceError>>()?;
        self.search.clear_misleading_pidfile()?;
        let command = self.instance.command([self.shutdown.action()]).echo(self.echo).variables(changes);
        // An agent that escalates on its own must do so before it is killed. A profile decides that itself.
        let own_timeout = (format!("{PARAMETER_PREFIX}CRM_meta_timeout"), step.share.as_millis().to_string());
        let command = command.variables(self.policy.profile.is_none().then_some(own_timeout));
        let recovery = ("WINDDOWN_RECOVERY", u8::from(self.is_recovery).to_string());
        Ok(command.variables(rung_environment(step).into_iter().chain([recovery])))
    }

    async fn apply_own_stop(
        &mut self,
        step: &Step,
        changes: &BTreeMap<String, String>,
    ) -> Result<Applied, ResourceError> {
        // A frozen service could not act on the agent's request.
        if let Err(error) = self.search.tree.begin_rung(Some(Signal::CONT)) {
            tracing::warn!("{error}");
        }
        let reply = Reply::of(self.shutdown.action(), &self.own_stop(step, changes)?).await;
        if reply.code.is_some() && reply.code == self.harder.map(|harder| harder.exit_code) {
            return Ok(Applied::Harder);
        }
        self.agent_is_blind = reply.code.is_some_and(code::is_blind);
        let is_gone = self.search.is_conclusive && matches!(self.search.tree.is_gone(), Ok(true));
        match reply.code {
            Some(code::SUCCESS) => self.is_tidy = is_gone || self.is_tidy,
            _ if is_gone => {
                tracing::warn!("{}, but no process is left", printable(&reply.text));
                self.is_tidy = true;
            }
            _ => return Err(ResourceError::retry(reply.text)),
        }
        Ok(Applied::Done)
    }

    /// Lets the agent remove its sockets, locks and node attributes. The service is down without that.
    async fn tidy(&mut self, limit: Duration) -> Result<(), ResourceError> {
        if std::mem::replace(&mut self.is_tidy, true) {
            return self.search.clear_misleading_pidfile();
        }
        let step = Step::new(Rung::new("cleanup", Action::Nothing, Wait::Rest), limit, 0);
        let reply = Reply::within(limit, self.shutdown.action(), &self.own_stop(&step, &BTreeMap::new())?).await;
        if reply.code.is_none() && !self.was_seen {
            // It may be busy stopping a service that the profile's rules have missed.
            self.search.is_conclusive = false;
        } else if reply.code != Some(code::SUCCESS) {
            tracing::warn!("no process is left, but the agent did not clean up: {}", printable(&reply.text));
        }
        Ok(())
    }
}

#[async_trait]
impl Stoppable for Service<'_> {
    async fn apply(&mut self, step: &Step) -> Result<Applied, ResourceError> {
        self.seen_not_running = false;
        match &step.rung.action {
            Action::OwnStop(changes) => self.apply_own_stop(step, changes).await,
            Action::Signal(_) if !self.search.is_conclusive => {
                Err(ResourceError::give_up("no process is known to signal"))
            }
            Action::Command(arguments) => {
                let mut step = step.clone();
                step.rung.action =
                    Action::Command(arguments.iter().map(|argument| self.fill(argument)).collect::<Result<_, _>>()?);
                self.search.tree.apply(&step).await
            }
            _ => self.search.tree.apply(step).await,
        }
    }

    async fn wait_until_down(&mut self) -> Result<(), ResourceError> {
        if self.search.is_conclusive {
            return self.search.tree.wait_until_down().await;
        }
        let mut pause = FIRST_POLL;
        loop {
            let reply = self.instance.monitor(Duration::MAX, !self.agent_is_blind).await;
            match reply.code {
                Some(code::NOT_RUNNING) => break,
                Some(code) if !code::is_blind(code) => tokio::time::sleep(pause).await,
                _ => return Err(ResourceError::retry(reply.text)),
            }
            pause = (pause * 2).min(SLOWEST_POLL);
        }
        self.seen_not_running = true;
        Ok(())
    }

    async fn check(&mut self, time_left: Duration) -> Result<Standing, ResourceError> {
        let deadline = Instant::now() + time_left;
        if let up @ Standing::Up(_) = self.search.tree.check(time_left).await? {
            return Ok(up);
        }
        if let Some(process) = self.search.straggler() {
            return Ok(Standing::Up(survives_its_leader(process)));
        }
        if let Some(process) = self.search.named_now() {
            return Ok(Standing::Up(format!("the service runs again, as pid {}", process.pid())));
        }
        if self.search.is_conclusive {
            self.tidy(time_left / 2).await?;
        } else if self.seen_not_running {
            return Ok(Standing::Down);
        }
        let reply =
            self.instance.monitor(deadline.saturating_duration_since(Instant::now()), !self.agent_is_blind).await;
        // With nothing ever seen, and no cleanup, a monitor that fails may be looking at a wedged service
        // that the profile's rules have missed.
        let is_explained = self.was_seen || self.policy.agent_cleans_up() || reply.code.is_some_and(code::is_blind);
        Ok(match reply.code {
            Some(code::NOT_RUNNING) => Standing::Down,
            Some(code) if code::is_running(code) => Standing::Up("monitor says that it is running".to_owned()),
            _ if self.search.is_conclusive && is_explained => {
                tracing::warn!("no process is left, though {}", printable(&reply.text));
                Standing::Down
            }
            _ => Standing::Up(reply.text),
        })
    }
}
