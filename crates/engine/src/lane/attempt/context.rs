//! What an attempt works with: its clock, its session, and its line to the lane.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use winddown_core::ladder::Step;
use winddown_core::store::Session;
use winddown_core::{Call, ResourceError};

use crate::fleet::Context;
use crate::plan::NodeIndex;
use crate::plan::clearing::Survivor;
use crate::plan::graph::Graph;
use crate::stored::log::Fact;
use crate::stored::notes::{Detail, Find, HeldBy};
use crate::targets::{Permit, Standing};

/// What an attempt tells its lane at once, since it may go on for minutes.
pub(in crate::lane) enum Message {
    Fact(Fact),
    /// A note, and who waits until it is durable.
    Note(Detail, oneshot::Sender<()>),
    /// Its stop has begun a rung, or has ended.
    Rung(Option<Step>),
    /// What holds a delete that was accepted.
    Holders(Vec<HeldBy>),
    /// Asks which of these finds the graph does not name itself.
    Strangers(Vec<Find>, oneshot::Sender<Vec<Find>>),
}

/// How an attempt's time went.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::lane) struct Spent {
    pub waiting: Duration,
    pub stopping: Duration,
    pub accepted: Option<Instant>,
}

/// What all the attempts of a lane share.
pub(in crate::lane) struct LaneContext {
    pub graph: Arc<Graph>,
    pub engine: Arc<Context>,
    pub survivors: OnceLock<postcard::Result<Vec<Survivor>>>,
    pub session: Arc<dyn Session>,
    pub messages: mpsc::UnboundedSender<(NodeIndex, Message)>,
    /// The lane is being given up.
    pub draining: CancellationToken,
}

pub(in crate::lane) struct AttemptContext {
    pub lane: Arc<LaneContext>,
    pub node: NodeIndex,
    pub deadline: Instant,
    pub permit: Permit,
    pub follows_unverified: bool,
    pub traceparent: Option<String>,
    pub random: fastrand::Rng,
    pub spent: Spent,
    /// What all its calls have in common, once there has been one.
    pub call: OnceLock<Call>,
}

impl AttemptContext {
    pub(super) fn call(&self) -> Call {
        self.call.get_or_init(|| self.call_until(self.deadline)).clone()
    }

    pub(super) fn call_until(&self, deadline: Instant) -> Call {
        let session = self.lane.session.clone();
        Call::within(deadline.saturating_duration_since(Instant::now()))
            .with_session_check(move || session.is_trusted())
            .with_follows_unverified(self.follows_unverified)
            .with_traceparent(self.traceparent.clone())
    }

    /// Waits until the target may be called.
    pub(super) async fn clearance(&mut self) -> Result<(), ResourceError> {
        if self.permit.is_local() { Ok(()) } else { Box::pin(self.clearance_at_shared_target()).await }
    }

    async fn clearance_at_shared_target(&mut self) -> Result<(), ResourceError> {
        let began = Instant::now();
        let outcome = tokio::select! {
            biased;
            () = self.permit.clearance() => Ok(()),
            () = self.lane.draining.cancelled() => Err(called_off()),
            () = tokio::time::sleep_until(self.deadline) => Err(ResourceError::retry(self.permit.hindrance())),
        };
        self.spent.waiting += began.elapsed();
        outcome
    }

    pub(super) fn report_failure(&mut self, error: &ResourceError, standing: &mut Standing) {
        let identity = self.lane.graph.item(self.node).map_or(&[][..], |item| &item.properties);
        self.permit.failed(error, standing, identity);
    }

    pub(super) fn tell(&self, message: Message) {
        // It fails only when the lane has gone, and then this attempt is about to end.
        let _ = self.lane.messages.send((self.node, message));
    }

    /// Tells the lane, and waits for its answer.
    pub(super) async fn ask<T>(&self, message: impl FnOnce(oneshot::Sender<T>) -> Message) -> Result<T, ResourceError> {
        let (sender, answer) = oneshot::channel();
        self.tell(message(sender));
        answer.await.map_err(|_| called_off())
    }

    /// Returns once the note is durable.
    pub(super) async fn note(&self, detail: Detail) -> Result<(), ResourceError> {
        self.ask(|sender| Message::Note(detail, sender)).await
    }
}

pub(super) fn called_off() -> ResourceError {
    ResourceError::retry("it was called off")
}
