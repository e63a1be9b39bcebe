//! The engine's handle.

use std::sync::Arc;

use winddown_core::{CoordinationStore, Registry};

use crate::error::Error;
use crate::fleet::{Context, Options};
use crate::id::TeardownId;
use crate::plan::Plan;
use crate::stored::{Db, Environment, Snapshot, Stack, keys};
use crate::teardown::{self, Damaged, Listing, Recalled, Report, Submission, Submit, Summary, Teardown};
use crate::worker;

/// Submits, runs and inspects teardowns on one store. Clones share a session.
#[derive(Clone)]
pub struct Engine {
    pub(crate) context: Arc<Context>,
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = formatter.debug_struct("Engine");
        fields.field("registry", &self.context.registry).field("options", &self.context.options).finish_non_exhaustive()
    }
}

impl Engine {
    /// An engine that runs only the types of `registry`, whatever the store asks of it.
    pub fn new(store: Arc<dyn CoordinationStore>, registry: Registry, options: Options) -> Self {
        Self::with_environment(store, registry, options, Environment::real())
    }

    pub(crate) fn with_environment(
        store: Arc<dyn CoordinationStore>,
        registry: Registry,
        options: Options,
        environment: Environment,
    ) -> Self {
        Self { context: Arc::new(Context::new(Db::new(store, environment), registry, options)) }
    }

    /// Submits a plan and runs it to its end: [`submit`](Self::submit), then [`Teardown::run`].
    pub async fn run(&self, plan: &Plan) -> Result<Report, Error> {
        self.submit(plan, Submit::new()).await?.teardown.run(|_| {}).await
    }

    /// Pins the plan's resources and stores it, unless the same graph can be joined or resumed.
    /// It deletes nothing: call [`Teardown::run`], or leave that to workers.
    pub async fn submit(&self, plan: &Plan, how: Submit) -> Result<Submission, Error> {
        teardown::submit(&self.context, plan, how).await
    }

    /// The stack's latest delete, if queries found its resources and it has neither failed nor completed.
    /// Its listing makes the same plan again, where a new one might find other things.
    pub async fn recall(&self, stack: &str) -> Result<Option<Recalled>, Error> {
        teardown::recall(&self.context, stack).await
    }

    /// Runs teardowns from the store until [`interrupt`](Self::interrupt), and then hands its lanes
    /// to other workers. It takes over from dead owners, waits out outages of the store, and
    /// collects finished teardowns. `on_readiness` is told when it gains and loses the store.
    pub async fn work(&self, on_readiness: impl FnMut(bool) + Send) -> Result<(), Error> {
        worker::work(&self.context, on_readiness).await
    }

    /// Removes teardowns that ended longer ago than the retention time, half-written uploads, dead
    /// workers and disused targets. Workers call it by themselves. Any number may run at once.
    ///
    /// It returns early on [`interrupt`](Self::interrupt), and may be cancelled: the next call goes on from there.
    pub async fn collect(&self) -> Result<(), Error> {
        self.collect_stacks("").await
    }

    /// The same, but of finished teardowns only those whose stack's name begins with `prefix`: the
    /// retention of a store's other users may be longer.
    pub async fn collect_stacks(&self, prefix: &str) -> Result<(), Error> {
        teardown::collect(&self.context, prefix).await
    }

    /// The teardown with this id, or else the latest one of the stack with this name.
    pub async fn find(&self, name_or_id: &str) -> Result<Teardown, Error> {
        let db = &self.context.db;
        let latest = db.read::<Stack>(&keys::stack(name_or_id)).await?.and_then(|mut stack| stack.record.queue.pop());
        for id in TeardownId::parse(name_or_id).into_iter().chain(latest) {
            if let Some(snapshot) = Snapshot::read(db, &id).await? {
                return Ok(Teardown::new(self.context.clone(), &snapshot, None));
            }
        }
        Err(Error::NotFound(name_or_id.to_owned()))
    }

    /// Every teardown in the store, oldest first. One that is damaged is logged and left out.
    pub async fn list(&self) -> Result<Vec<Summary>, Error> {
        let Listing { teardowns, damaged } = self.listing().await?;
        damaged.iter().for_each(|Damaged { id, cause }| tracing::warn!(teardown = %id, cause, "cannot be listed"));
        Ok(teardowns)
    }

    /// Every teardown in the store, with those that are damaged named apart.
    pub async fn listing(&self) -> Result<Listing, Error> {
        teardown::listing(&self.context).await
    }

    /// Makes everything that this engine runs stop dispatching, commit, give up its lanes and
    /// return. The teardowns stay open, to be resumed. It cannot be undone.
    pub fn interrupt(&self) {
        self.context.interrupt.cancel();
    }

    /// Gives back the engine's permits and ends its session. Without it they go when the session expires, and
    /// workers may take a second or two to notice the teardowns that were submitted in its last moment.
    pub async fn close(&self) {
        self.context.close().await;
    }
}
