//! One thing that can be probed, stopped and deleted.

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::ResourceError;

/// One thing that can be probed, stopped and deleted.
///
/// An attempt runs [`probe`](Self::probe), then [`stop`](Self::stop) if the thing is running, then
/// [`delete`](Self::delete), then `probe` until it is gone, with [`wait`](Self::wait) in between.
/// If it is found running or stopped again after a delete that was [`Deletion::Done`], the attempt
/// has failed and is retried.
///
/// # What an implementation guarantees
///
/// - Every call may be repeated, and may be cancelled at any await by dropping its future.
/// - A probe that fails is an error, never [`Presence::Gone`].
/// - Given [`Call::identity`], no call touches anything but the thing with that identity.
/// - No message or identity holds a secret: they are stored and shown.
///
/// # What it may assume
///
/// - Calls on one value never overlap. The value lives across the attempts of one worker, and is
///   built afresh after a crash, a takeover or an operator's `retry`.
/// - After a crash, a timeout or any error but overload, a probe comes before the next delete.
/// - A thing that was [`Pin::Absent`] gets no call but `pin` and `server`.
#[async_trait]
pub trait Resource: Send + Sync {
    /// Finds out which thing holds the resource's name now. It changes nothing.
    ///
    /// The engine calls this only where [`Description::with_identity`](crate::Description) says
    /// so, stores the answer, and hands it back in every later [`Call`].
    async fn pin(&self, _call: &Call) -> Result<Pin, ResourceError> {
        Ok(Pin::Present(String::new()))
    }

    /// Names the server that this worker's settings lead to. It is stored with the pin, and a
    /// worker that gets another answer refuses the resource, which would look "already gone" to it.
    async fn server(&self, _call: &Call) -> Result<Option<String>, ResourceError> {
        Ok(None)
    }

    /// Looks at the thing. It changes nothing.
    async fn probe(&self, call: &Call) -> Result<Presence, ResourceError>;

    /// Whether the very first attempt begins with a probe. Answer `false` where the delete itself
    /// tells absence more reliably than a probe does.
    fn probes_first(&self) -> bool {
        true
    }

    /// Brings a running thing down within [`Call::time_left`], usually through a ladder.
    async fn stop(&self, _call: &Call) -> Result<(), ResourceError> {
        Ok(())
    }

    /// Deletes the thing, or asks for it to be deleted.
    async fn delete(&self, call: &Call) -> Result<Deletion, ResourceError>;

    /// Returns when another probe of a [`Presence::Deleting`] thing is worth making. `pause` is the
    /// engine's jittered polling interval; a resource that has an event to wait on ignores it. It may nudge a
    /// delete that has stalled, as it holds the permit and the worker's session has just been checked.
    async fn wait(&self, _call: &Call, pause: Duration) {
        tokio::time::sleep(pause).await;
    }
}

/// Which thing held a resource's name when its teardown began.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Pin {
    /// Nothing did. Whatever takes the name later is left alone.
    Absent,
    /// The thing with this identity, in a form that the resource's type chooses and keeps readable.
    Present(String),
}

/// What a probe saw.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Presence {
    /// It exists and must be stopped before it is deleted.
    Running,
    /// It exists and can be deleted.
    Stopped,
    /// A delete is under way. The engine waits, holding a permit, and sends no other.
    Deleting,
    /// It was seen not to exist.
    Gone,
    /// The pinned thing was seen to be gone, and a newcomer holds its name.
    Replaced,
    /// There is no way to look, as for a command without a probe. After a delete that succeeded,
    /// the resource is reported as unverified.
    Unobservable,
}

/// What a delete achieved.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Deletion {
    /// It has finished, so the next probe should find nothing.
    Done,
    /// The target took it on and will finish later. The engine stores that fact and probes until
    /// the thing is gone, passing [`Call::delete_accepted`].
    Accepted,
    /// The target said that there was nothing to delete.
    NotFound,
}

/// The context of one call to a [`Resource`].
#[derive(Clone, Debug)]
pub struct Call {
    deadline: tokio::time::Instant,
    identity: Option<String>,
    delete_accepted: bool,
    traceparent: Option<String>,
}

impl Call {
    /// The longest time that a call can be given; more is cut to this.
    pub const MAX_TIME: Duration = Duration::from_secs(366 * 24 * 3600);

    /// A call that must finish within `time_left`.
    pub fn within(time_left: Duration) -> Self {
        let deadline = tokio::time::Instant::now() + time_left.min(Self::MAX_TIME);
        Self { deadline, identity: None, delete_accepted: false, traceparent: None }
    }

    /// Sets [`Call::identity`].
    #[must_use]
    pub fn with_identity(mut self, identity: impl Into<String>) -> Self {
        self.identity = Some(identity.into());
        self
    }

    /// Sets [`Call::delete_accepted`].
    #[must_use]
    pub fn with_delete_accepted(mut self, accepted: bool) -> Self {
        self.delete_accepted = accepted;
        self
    }

    /// Sets [`Call::traceparent`].
    #[must_use]
    pub fn with_traceparent(mut self, traceparent: Option<String>) -> Self {
        self.traceparent = traceparent;
        self
    }

    /// The W3C trace context to pass on: as `TRACEPARENT` to a command, as `traceparent` over HTTP.
    pub fn traceparent(&self) -> Option<&str> {
        self.traceparent.as_deref()
    }

    /// The time until the resource's `timeout` runs out. The engine cancels the call shortly after,
    /// so a call that answers by then gets its own message into the report.
    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(tokio::time::Instant::now())
    }

    /// The pinned identity: what [`Resource::pin`] gave as [`Pin::Present`].
    pub fn identity(&self) -> Option<&str> {
        self.identity.as_deref()
    }

    /// Whether the last delete was [`Deletion::Accepted`] and has not failed since, perhaps under
    /// an earlier owner. A resource that cannot see a delete in progress answers
    /// [`Presence::Deleting`] for a thing that exists while this is true.
    pub fn delete_accepted(&self) -> bool {
        self.delete_accepted
    }
}
