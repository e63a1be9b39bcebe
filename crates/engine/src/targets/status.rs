//! A shared target's state, for operators.

use serde::Serialize;

use super::view::View;
use crate::error::Error;
use crate::stored::{Db, keys};
use crate::time::{WallMillis, timestamp};

/// How a target is faring, as all workers of a store see it.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TargetState {
    /// It takes what it is sent.
    Healthy,
    /// It has turned calls away, and its limit is lowered.
    Overloaded,
    /// It has asked everyone to wait.
    Paused,
    /// It answers nobody. Single calls test it.
    Down,
}

impl TargetState {
    pub(super) const ALL: [Self; 4] = [Self::Healthy, Self::Overloaded, Self::Paused, Self::Down];

    pub(super) fn of(view: &View, now: WallMillis) -> Self {
        let ledger = &view.ledger;
        if !ledger.health.pause(now).is_zero() {
            Self::Paused
        } else if ledger.health.outage(now).is_some() {
            Self::Down
        } else if ledger.adaptive.is_held_down(view.declared().concurrency()) {
            Self::Overloaded
        } else {
            Self::Healthy
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Overloaded => "overloaded",
            Self::Paused => "paused",
            Self::Down => "down",
        }
    }
}

/// A shared target that a running teardown has work for.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TargetStatus {
    /// Its name.
    pub name: String,
    /// How it is faring.
    pub state: TargetState,
    /// How many deletes may load it at once.
    pub limit: u32,
    /// When its pause ends, as RFC 3339 in UTC.
    pub paused_until: Option<String>,
    /// Since when it has been down, likewise.
    pub down_since: Option<String>,
    /// What it said to the last call, while it turns calls away.
    pub cause: Option<String>,
}

impl TargetStatus {
    pub(crate) async fn read(db: &Db, name: &str) -> Result<Self, Error> {
        let (view, now) = (View::read(db, &keys::hashed(name)).await?, db.environment.wall_millis());
        let health = &view.ledger.health;
        let pause = health.pause(now).as_millis() as u64;
        Ok(Self {
            name: name.to_owned(),
            state: TargetState::of(&view, now),
            limit: view.ledger.adaptive.limit(view.declared().concurrency()),
            paused_until: (pause > 0).then(|| timestamp((now + pause).next_multiple_of(1000))),
            down_since: health.outage(now).map(|outage| timestamp(outage.since)),
            cause: health.silence.as_ref().map(|silence| silence.cause.clone()),
        })
    }

    /// A sentence, unless it is healthy.
    pub(crate) fn trouble(&self) -> Option<String> {
        let trouble = match (self.state, &self.paused_until, &self.down_since) {
            (TargetState::Paused, Some(until), _) => format!("is paused until {until}, as it asked"),
            (TargetState::Down, _, Some(since)) => format!("is down since {since}, and only single calls test it"),
            (TargetState::Overloaded, ..) => format!("is overloaded, and gets {} at a time", self.limit),
            _ => return None,
        };
        let cause = self.cause.as_ref().map(|cause| format!("; it last said: {cause}")).unwrap_or_default();
        Some(format!("the target {} {trouble}{cause}", self.name))
    }
}
