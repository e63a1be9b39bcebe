//! Which ladder a resource climbs, given its parameters and whatever is wrong with them.

use std::path::PathBuf;

use winddown_core::ladder::{Action, Ladder, LadderError, Rung};
use winddown_core::text::suggestion;

use crate::instance::Instance;
use crate::profile::{Profile, ProfileError, Profiles, Values};

pub(crate) const PREFIX: &str = "winddown_";
pub(crate) const LADDER: &str = "winddown_ladder";
pub(crate) const MAX_RUNG: &str = "winddown_max_rung";
pub(crate) const PIDFILE: &str = "winddown_pidfile";

/// For a service whose processes we cannot find. The second try gets all that the first leaves.
pub(crate) const AGENT_ALONE: &str = "agent/80%/agent";
/// For an agent with no profile, but with a pidfile.
const AGENT_THEN_SIGNALS: &str = "agent/60%/TERM/25%/KILL";

/// The actions that can be a shutdown.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Shutdown {
    Stop,
    Demote,
}

impl Shutdown {
    pub(crate) fn action(self) -> &'static str {
        match self {
            Self::Stop => "stop",
            Self::Demote => "demote",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Mistake {
    /// The parameter at fault, or `None` for a file of this host.
    pub(crate) parameter: Option<String>,
    pub(crate) message: String,
}

impl std::fmt::Display for Mistake {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.parameter {
            Some(parameter) => write!(formatter, "{parameter}: {}", self.message),
            None => formatter.write_str(&self.message),
        }
    }
}

pub(crate) struct Policy {
    pub(crate) profile: Option<Profile>,
    pub(crate) pidfile: Option<PathBuf>,
    pub(crate) mistakes: Vec<Mistake>,
    chosen: Option<Ladder>,
    max_rung: Option<String>,
    /// The profile's ladder for demote, if that is a shutdown with these parameters.
    demote: Option<Ladder>,
}

impl Policy {
    /// Never fails: what is wrong is left out, and listed in [`Policy::mistakes`].
    pub(crate) fn read(instance: &Instance, profiles: &Profiles, host_mistakes: &[String]) -> Self {
        let mut mistakes: Vec<_> =
            host_mistakes.iter().map(|message| Mistake { parameter: None, message: message.clone() }).collect();
        let mut note = |parameter: Option<&str>, message: String| {
            mistakes.push(Mistake { parameter: parameter.map(str::to_owned), message });
        };
        let ours = [LADDER, MAX_RUNG, PIDFILE];
        for name in instance.parameters.keys().filter(|name| name.starts_with(PREFIX) && !ours.contains(&name.as_str()))
        {
            note(Some(name), format!("there is no such parameter{}", suggestion(name, ours)));
        }
        let profile_name = instance.agent.profile_name();
        let profile = profiles.find(&profile_name).unwrap_or_else(|error| {
            note(None, error.to_string());
            Profiles::built_in().find(&profile_name).ok().flatten()
        });
        let chosen = instance.parameter(LADDER).and_then(|text| {
            let wrong = |error: ProfileError| {
                note(Some(LADDER).filter(|_| !matches!(error, ProfileError::File { .. })), error.to_string());
            };
            with_known_losses(&profiles.ladder(text).map_err(wrong).ok()?, profile.as_ref()).ok()
        });
        let mut pidfile = instance.parameter(PIDFILE).map(|path| PathBuf::from(path.trim()));
        if let Some(path) = pidfile.take_if(|path| !path.is_absolute()) {
            note(Some(PIDFILE), format!("`{}` is not an absolute path", path.display()));
        }
        let demote = profile.as_ref().and_then(|profile| {
            let values = Values { instance, profile: Some(profile) };
            let holds = |(name, any): (&String, &Vec<String>)| {
                values.fill(&format!("${{{name}}}")).is_some_and(|value| any.contains(&value))
            };
            profile.demote.as_ref().filter(|demote| demote.when.iter().all(holds)).map(|demote| demote.ladder.clone())
        });

        let max_rung = instance.parameter(MAX_RUNG).map(str::to_owned);
        let mut policy = Self { profile, pidfile, mistakes, chosen, max_rung, demote };
        let shutdowns = [Shutdown::Stop, Shutdown::Demote].into_iter().filter(|shutdown| policy.climbs_on(*shutdown));
        let fault = |shutdown| match policy.as_written(shutdown) {
            Ok(ladder) if ladder.allowed().iter().any(|rung| rung.action != Action::Nothing) => None,
            Ok(_) => Some("no rung may run, as the first loses data; name the last that may".to_owned()),
            Err(error) => Some(error.to_string()),
        };
        if let Some(message) = shutdowns.filter_map(fault).next() {
            policy.mistakes.push(Mistake { parameter: Some(MAX_RUNG.to_owned()), message });
        }
        policy
    }

    pub(crate) fn agent_cleans_up(&self) -> bool {
        self.profile.as_ref().is_none_or(|profile| profile.agent_cleans_up)
    }

    pub(crate) fn climbs_on(&self, shutdown: Shutdown) -> bool {
        shutdown == Shutdown::Stop || self.demote.is_some()
    }

    /// The ladder as written or, after any mistake, only the rungs that are known to lose nothing.
    pub(crate) fn ladder(&self, shutdown: Shutdown) -> Result<Ladder, LadderError> {
        if self.mistakes.is_empty() {
            return self.as_written(shutdown);
        }
        // Where the profile knows of nothing that loses data, a valid choice holds: it may be gentler.
        let is_harmless =
            self.profile.as_ref().is_some_and(|profile| profile.ladder.allowed() == profile.ladder.rungs());
        let chosen = self.chosen.clone().filter(|_| is_harmless);
        let known = chosen.or_else(|| self.of_profile(shutdown)).map_or_else(|| AGENT_ALONE.parse(), Ok)?;
        // A maximum that can be understood still holds: it may be stricter.
        Ok(self.capped(known.clone()).unwrap_or(known).lossless())
    }

    /// The arguments of a stop's rungs that name a value which the resource lacks now. Such a rung would fail.
    pub(crate) fn unfilled(&self, instance: &Instance) -> Vec<String> {
        let values = Values { instance, profile: self.profile.as_ref() };
        let templates = |rung: &Rung| match &rung.action {
            Action::Command(arguments) => arguments.clone(),
            Action::OwnStop(changes) => changes.values().cloned().collect(),
            _ => Vec::new(),
        };
        let ladder = self.ladder(Shutdown::Stop);
        let templates = ladder.iter().flat_map(Ladder::allowed).flat_map(templates);
        templates.filter(|template| values.fill(template).is_none()).collect()
    }

    fn as_written(&self, shutdown: Shutdown) -> Result<Ladder, LadderError> {
        let default = || if self.pidfile.is_some() { AGENT_THEN_SIGNALS } else { AGENT_ALONE }.parse();
        self.capped(self.chosen.clone().or_else(|| self.of_profile(shutdown)).map_or_else(default, Ok)?)
    }

    fn of_profile(&self, shutdown: Shutdown) -> Option<Ladder> {
        match shutdown {
            Shutdown::Stop => self.profile.as_ref().map(|profile| profile.ladder.clone()),
            Shutdown::Demote => self.demote.clone(),
        }
    }

    fn capped(&self, ladder: Ladder) -> Result<Ladder, LadderError> {
        self.max_rung.as_deref().into_iter().try_fold(ladder, Ladder::up_to)
    }
}

/// `ladder`, with each action marked that the agent's profile knows to lose data.
fn with_known_losses(ladder: &Ladder, profile: Option<&Profile>) -> Result<Ladder, LadderError> {
    let known = profile.map_or(&[][..], |profile| profile.ladder.rungs());
    let loses_data =
        |rung: &Rung| rung.loses_data || known.iter().any(|same| same.loses_data && same.action == rung.action);
    Ladder::new(ladder.rungs().iter().map(|rung| rung.clone().losing_data(loses_data(rung))).collect())
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::agent::Agent;

    pub(crate) fn instance(agent: &str, parameters: &[(&str, &str)]) -> Instance {
        let parameters = parameters.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let agent = Agent::parse(agent).unwrap();
        Instance { agent, root: "/nonexistent".into(), name: "one".to_owned(), parameters, variables: Vec::new() }
    }

    fn policy(agent: &str, parameters: &[(&str, &str)]) -> Policy {
        Policy::read(&instance(agent, parameters), &Profiles::built_in(), &[])
    }

    /// The rungs that a stop may use, and the number of mistakes.
    fn rungs(agent: &str, parameters: &[(&str, &str)]) -> (String, usize) {
        let policy = policy(agent, parameters);
        let names: Vec<_> =
            policy.ladder(Shutdown::Stop).unwrap().allowed().iter().map(|rung| rung.name.clone()).collect();
        (names.join(" "), policy.mistakes.len())
    }

    #[test]
    fn the_default_depends_on_what_is_known_of_the_service() {
        assert_eq!(rungs("redis", &[]), ("shutdown".into(), 0));
        assert_eq!(rungs("redis", &[(MAX_RUNG, "KILL")]), ("shutdown kill".into(), 0));
        assert_eq!(rungs("redis", &[(LADDER, "TERM/5/KILL")]), ("TERM".into(), 0));
        assert_eq!(rungs("acme:redis", &[]), ("agent agent-2".into(), 0));
        assert_eq!(rungs("Dummy", &[(PIDFILE, "/run/x.pid")]), ("agent TERM KILL".into(), 0));
    }

    #[test]
    fn after_a_mistake_only_lossless_rungs_run_and_a_stricter_maximum_still_holds() {
        assert_eq!(rungs("redis", &[(LADDER, "TREM/5/KILL"), (MAX_RUNG, "kill")]), ("shutdown".into(), 1));
        assert_eq!(rungs("redis", &[(LADDER, "TERM/5/KILL"), (MAX_RUNG, "TREM")]), ("shutdown".into(), 1));
        assert_eq!(rungs("redis", &[(LADDER, "TERM/5/KILL"), ("winddown_maxrung", "TERM")]), ("shutdown".into(), 1));
        assert_eq!(rungs("pgsql", &[(LADDER, "INT"), ("winddown_typo", "1")]), ("INT".into(), 1));
        assert_eq!(rungs("pgsql", &[(LADDER, "pgslq"), (MAX_RUNG, "fast")]), ("fast".into(), 1));
        assert_eq!(rungs("Dummy", &[(PIDFILE, "/run/x.pid"), (MAX_RUNG, "2")]), ("agent agent-2".into(), 1));
    }

    #[test]
    fn a_ladder_of_which_no_rung_may_run_is_a_mistake() {
        assert_eq!(rungs("redis", &[(LADDER, "KILL")]), ("shutdown".into(), 1));
        assert_eq!(rungs("redis", &[(LADDER, "KILL"), (MAX_RUNG, "KILL")]), ("KILL".into(), 0));
    }

    #[test]
    fn a_rung_that_names_a_value_which_is_not_there_is_known_before_a_stop() {
        let directory = tempfile::tempdir().unwrap();
        let profile = "[[rungs]]\nname = 'drain'\ncommand = ['drain', '${spool}', '${spol}']";
        std::fs::write(directory.path().join("queue.toml"), profile).unwrap();
        let instance = instance("queue", &[("spool", "/var/spool/queue")]);
        let policy = Policy::read(&instance, &Profiles::in_directory(directory.path()), &[]);
        assert_eq!(policy.unfilled(&instance), ["${spol}"]);
    }

    #[test]
    fn demote_is_a_shutdown_only_where_the_profile_says_so() {
        assert!(policy("pgsql", &[("rep_mode", "sync")]).climbs_on(Shutdown::Demote));
        assert!(!policy("pgsql", &[]).climbs_on(Shutdown::Demote) && !policy("redis", &[]).climbs_on(Shutdown::Demote));
    }
}
