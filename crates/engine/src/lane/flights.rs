//! The attempts that a lane has in flight.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;
use tracing::{Instrument, Span};
use winddown_core::ResourceError;

use super::attempt::{Attempt, Memory};
use crate::engine::Core;
use crate::pinning::build;
use crate::plan::graph::NodeIndex;
use crate::progress::Progress;
use crate::shift::Shift;
use crate::stored::log::Fact;
use crate::targets::Permit;
use crate::telemetry::traceparent_of;

/// An attempt that has ended. Its permit comes with it, to be told how the target fared.
pub(super) struct Landing {
    pub node: NodeIndex,
    pub outcome: Result<Fact, ResourceError>,
    pub permit: Permit,
    /// Whether a delete is still taken to be under way.
    pub is_accepted: bool,
}

type Ended = (NodeIndex, Result<Fact, ResourceError>, Memory, Permit);

pub(super) struct Flights {
    core: Arc<Core>,
    shift: Arc<Shift>,
    traceparent: Option<String>,
    tasks: JoinSet<Ended>,
    flying: BTreeMap<NodeIndex, AbortHandle>,
    memories: HashMap<NodeIndex, Memory>,
    spans: HashMap<NodeIndex, Span>,
    acceptances: mpsc::UnboundedSender<NodeIndex>,
    random: fastrand::Rng,
}

impl Flights {
    pub(super) fn new(
        core: Arc<Core>,
        shift: Arc<Shift>,
        traceparent: Option<String>,
        acceptances: mpsc::UnboundedSender<NodeIndex>,
    ) -> Self {
        let random = core.db.ambient.fork();
        let (tasks, flying, memories, spans) = Default::default();
        Self { core, shift, traceparent, tasks, flying, memories, spans, acceptances, random }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.flying.is_empty()
    }

    pub(super) fn is_flying(&self, node: NodeIndex) -> bool {
        self.flying.contains_key(&node)
    }

    pub(super) fn nodes(&self) -> Vec<NodeIndex> {
        self.flying.keys().copied().collect()
    }

    /// Starts an attempt. `is_in_doubt`: an earlier owner or round may have sent its delete.
    pub(super) fn launch(
        &mut self,
        progress: &Progress,
        (node, deadline): (NodeIndex, Instant),
        is_in_doubt: bool,
        permit: Permit,
    ) {
        let graph = &progress.graph;
        let Some(item) = graph.item(node) else { return };
        let mut memory = self.memories.remove(&node).unwrap_or_else(|| {
            let mut memory = Memory::default();
            (memory.must_probe, memory.accepted) = (is_in_doubt, progress.accepted.contains(&node));
            memory
        });
        let resource = memory.resource.take().map_or_else(|| build(&self.core.registry, graph, item), Ok);
        let resource_span = self.spans.remove(&node).unwrap_or_else(|| {
            tracing::info_span!(
                "resource",
                resource = graph.node(node).name,
                r#type = graph.types[item.type_index as usize]
            )
        });
        let span = tracing::info_span!(parent: &resource_span, "attempt");
        if !resource_span.is_disabled() {
            self.spans.insert(node, resource_span);
        }
        let pinned = progress.pins.get(&node).cloned();
        let mut attempt = Attempt {
            node,
            deadline,
            needs_pin: item.has_identity && pinned.is_none(),
            pinned,
            memory,
            traceparent: traceparent_of(&span).or_else(|| self.traceparent.clone()),
            session: self.shift.session.clone(),
            acceptances: self.acceptances.clone(),
            random: self.random.fork(),
        };
        let task = async move {
            let outcome = match resource {
                Ok(resource) => {
                    // A resource type of someone else's making must not take the lane down with it.
                    let outcome = std::panic::AssertUnwindSafe(attempt.run(&*resource)).catch_unwind().await;
                    attempt.memory.resource = Some(resource);
                    outcome.unwrap_or_else(|_| Err(ResourceError::give_up("its resource type panicked")))
                }
                Err(error) => Err(error),
            };
            (node, outcome, attempt.memory, permit)
        };
        self.flying.insert(node, self.tasks.spawn(task.instrument(span)));
    }

    /// Ends a resource's attempt, if it has one, and forgets the resource.
    pub(super) fn dismiss(&mut self, node: NodeIndex) {
        if let Some(task) = self.flying.remove(&node) {
            task.abort();
        }
        self.memories.remove(&node);
        self.spans.remove(&node);
    }

    /// The next attempt to end. It may be cancelled.
    pub(super) async fn landing(&mut self) -> Landing {
        loop {
            let Some(ended) = self.tasks.join_next().await else { return std::future::pending().await };
            if let Some(landing) = ended.ok().and_then(|ended| self.land(ended)) {
                return landing;
            }
        }
    }

    pub(super) fn try_landing(&mut self) -> Option<Landing> {
        loop {
            if let Some(landing) = self.tasks.try_join_next()?.ok().and_then(|ended| self.land(ended)) {
                return Some(landing);
            }
        }
    }

    fn land(&mut self, (node, outcome, memory, permit): Ended) -> Option<Landing> {
        self.flying.remove(&node)?;
        let is_accepted = memory.accepted;
        if !matches!(outcome, Ok(Fact::Gone { .. })) {
            self.memories.insert(node, memory);
        }
        Some(Landing { node, outcome, permit, is_accepted })
    }
}
