//! Stops a container through a ladder of signals.

use std::time::Duration;

use bollard::errors::Error;
use bollard::models::{ContainerUpdateBody, RestartPolicy, RestartPolicyNameEnum};
use bollard::query_parameters::KillContainerOptions;
use futures::StreamExt;
use winddown_core::ladder::{Action, Applied, Ladder, LadderError, Standing, Step, Stoppable, climb};
use winddown_core::{Call, PropertyError, ResourceError, async_trait};

use super::container::inspect;
use super::daemon::Daemon;

/// What `docker stop` gives a container that has no stop timeout of its own.
const DOCKER_GRACE: Duration = Duration::from_secs(10);

/// Enough for a small database to write its last checkpoint.
const INTERRUPT_WAIT: Duration = Duration::from_secs(5);

/// A resource's `ladder` and `max_rung`.
pub(super) struct LadderChoice {
    schedule: Option<String>,
    max_rung: Option<String>,
}

impl LadderChoice {
    pub(super) fn new(schedule: Option<String>, max_rung: Option<String>) -> Result<Self, PropertyError> {
        let choice = Self { schedule, max_rung };
        choice.ladder(None).map(|_| choice)
    }

    /// By default INT comes between the stop signal and KILL: PostgreSQL, among others, waits for
    /// its clients on TERM, and shuts down cleanly on INT.
    fn ladder(&self, stop_timeout: Option<i64>) -> Result<Ladder, PropertyError> {
        let default = match stop_timeout.map_or(Ok(DOCKER_GRACE.as_secs()), u64::try_from) {
            Ok(seconds) if seconds < Call::MAX_TIME.as_secs() => {
                format!("agent/{seconds}s/INT/{}s/KILL", INTERRUPT_WAIT.as_secs())
            }
            // A negative stop timeout asks Docker to wait for ever.
            _ => "agent/80%/INT/10%/KILL".to_owned(),
        };
        let wrong = |field| move |error: LadderError| PropertyError::field(field, error.to_string());
        let ladder: Ladder = self.schedule.as_ref().unwrap_or(&default).parse().map_err(wrong("ladder"))?;
        match &self.max_rung {
            Some(name) => ladder.up_to(name).map_err(wrong("max_rung")),
            None => Ok(ladder),
        }
    }
}

pub(super) async fn stop(daemon: &Daemon, id: &str, choice: &LadderChoice, call: &Call) -> Result<(), ResourceError> {
    let Some(container) = inspect(daemon, id).await? else { return Ok(()) };
    let config = container.config.unwrap_or_default();
    let ladder = choice.ladder(config.stop_timeout)?;
    let stop_signal = config.stop_signal.filter(|signal| !signal.is_empty()).unwrap_or_else(|| "TERM".to_owned());
    let mut running = Running { daemon, id, stop_signal };

    // Docker takes only the stop signal as a wish that the container stay down. After any other,
    // its restart policy would bring it back.
    let opens_with_stop_signal = matches!(ladder.allowed().first().map(|rung| &rung.action), Some(Action::OwnStop(_)));
    let policy = container.host_config.and_then(|host| host.restart_policy).filter(|policy| {
        !opens_with_stop_signal
            && !matches!(policy.name, None | Some(RestartPolicyNameEnum::NO | RestartPolicyNameEnum::EMPTY))
    });
    if container.state.is_some_and(|state| state.paused == Some(true)) {
        daemon.found(id, daemon.client()?.unpause_container(id).await)?;
    }
    if let Some(policy) = &policy {
        tracing::info!(container = id, policy = ?policy.name, "switching a restart policy off for the stop");
        running.set_policy(RestartPolicy { name: Some(RestartPolicyNameEnum::NO), maximum_retry_count: None }).await?;
    }

    let outcome = climb(&ladder, &mut running, call.time_left()).await.into_result();
    if let (Err(failure), Some(policy)) = (&outcome, policy)
        && let Err(error) = running.set_policy(policy).await
    {
        return Err(ResourceError::give_up(format!("{failure}; its restart policy is still off: {error}")));
    }
    outcome
}

struct Running<'a> {
    daemon: &'a Daemon,
    id: &'a str,
    stop_signal: String,
}

impl Running<'_> {
    async fn set_policy(&self, policy: RestartPolicy) -> Result<(), ResourceError> {
        let update = ContainerUpdateBody { restart_policy: Some(policy), ..Default::default() };
        self.daemon.found(self.id, self.daemon.client()?.update_container(self.id, update).await).map(drop)
    }
}

#[async_trait]
impl Stoppable for Running<'_> {
    async fn apply(&mut self, step: &Step) -> Result<Applied, ResourceError> {
        let signal = match &step.rung.action {
            Action::OwnStop(_) => self.stop_signal.clone(),
            Action::Signal(signal) => signal.name().to_owned(),
            _ => return Ok(Applied::Done),
        };
        match self.daemon.client()?.kill_container(self.id, Some(KillContainerOptions { signal })).await {
            // It is not running any more.
            Err(Error::DockerResponseServerError { status_code: 409, .. }) => Ok(Applied::Done),
            result => self.daemon.found(self.id, result).map(|_| Applied::Done),
        }
    }

    /// A broken wait must not hurry the container up the ladder, so it is tried again.
    async fn wait_until_down(&mut self) -> Result<(), ResourceError> {
        loop {
            if let Ok(client) = self.daemon.client() {
                client.wait_container(self.id, None).next().await;
            }
            if self.check(Duration::MAX).await == Ok(Standing::Down) {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    async fn check(&mut self, _time_left: Duration) -> Result<Standing, ResourceError> {
        let state = inspect(self.daemon, self.id).await?.and_then(|container| container.state).unwrap_or_default();
        Ok(match (state.running, state.status) {
            (Some(true), Some(status)) => Standing::Up(format!("the container is still {status}")),
            (Some(true), None) => Standing::Up("the container is still running".to_owned()),
            _ => Standing::Down,
        })
    }
}

#[cfg(test)]
mod tests {
    use winddown_core::ladder::Wait;

    use super::*;

    #[test]
    fn the_default_ladder_waits_as_long_as_the_container_asks() {
        let first_wait = |timeout| LadderChoice::new(None, None).unwrap().ladder(timeout).unwrap().rungs()[0].wait;
        assert_eq!(first_wait(None), Wait::Fixed(DOCKER_GRACE));
        assert_eq!(first_wait(Some(90)), Wait::Fixed(Duration::from_secs(90)));
        assert_eq!(first_wait(Some(0)), Wait::Fixed(Duration::ZERO));
        assert_eq!([first_wait(Some(-1)), first_wait(Some(i64::MAX))], [Wait::Percent(80); 2]);
    }

    #[test]
    fn a_wrong_ladder_or_rung_names_its_field() {
        let field = |schedule: &str, max_rung: &str| {
            let error = LadderChoice::new(Some(schedule.into()), Some(max_rung.into())).err().unwrap();
            error.field_name().unwrap().to_owned()
        };
        assert_eq!([field("TREM/5", "TERM"), field("TERM/5", "KILL")], ["ladder", "max_rung"]);
    }
}
