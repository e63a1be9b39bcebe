//! Targets: limits on the things that deletes load, held across all teardowns and workers.
//!
//! Within a worker a [`gate`] deals permits to lanes. Between workers a [`ledger_sync`] for each gate
//! takes its share from the target's [`ledger`] in the store.

mod adaptive;
mod brake;
mod decision;
mod feedback;
mod gate;
mod health;
mod ledger;
mod ledger_sync;
mod permit;
mod queue;
mod rate;
mod seat;
mod status;
mod view;
mod wishes;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use gate::Gate;
pub(crate) use gate::{Notice, NoticeSender};
use ledger_sync::LedgerSync;
pub(crate) use permit::{Permit, Standing};
pub(crate) use seat::Seat;
pub use status::{TargetState, TargetStatus};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
pub(crate) use view::collect_targets;
use winddown_core::store::Session;

use crate::lock::lock;
use crate::plan::TargetIndex;
use crate::plan::graph::Target;
use crate::stored::Db;
use crate::telemetry::Metrics;

/// By name, and by whether the target is local.
type Gates = Mutex<HashMap<(String, bool), Arc<Gate>>>;

/// The gates of one session. Its permits die with it.
pub(crate) struct Targets {
    db: Db,
    metrics: Arc<Metrics>,
    session: Arc<dyn Session>,
    gates: Arc<Gates>,
    syncs: TaskTracker,
    closing: CancellationToken,
}

impl Targets {
    pub(crate) fn new(db: Db, metrics: Arc<Metrics>, session: Arc<dyn Session>) -> Self {
        Self {
            db,
            metrics,
            session,
            gates: Arc::default(),
            syncs: TaskTracker::new(),
            closing: CancellationToken::new(),
        }
    }

    /// Seats a lane at a target, whose limits hold from now until the seat is dropped.
    pub(crate) fn seat(&self, index: TargetIndex, target: &Target, notices: NoticeSender) -> Seat {
        let mut gates = lock(&self.gates);
        let gate = gates.entry((target.name.clone(), target.is_local)).or_insert_with(|| {
            let gate = Gate::new(target.is_local);
            if !target.is_local {
                self.start_sync(&target.name, gate.clone());
            }
            gate
        });
        Seat::take(gate, index, target.limits, notices)
    }

    fn start_sync(&self, name: &str, gate: Arc<Gate>) {
        let sync =
            LedgerSync::new(self.db.clone(), self.metrics.clone(), name, self.session.id().clone(), gate.clone());
        let (gates, key) = (self.gates.clone(), (name.to_owned(), false));
        let retire = move || {
            let mut gates = lock(&gates);
            let is_deserted = gate.state().is_deserted();
            is_deserted && gates.remove(&key).is_some()
        };
        let (session, closing) = (self.session.clone(), self.closing.clone());
        self.syncs.spawn(async move {
            tokio::select! {
                biased;
                () = session.lost() => {}
                () = sync.run(closing, retire) => {}
            }
        });
    }

    /// Waits until every permit is back in the store. The lanes must have left.
    pub(crate) async fn close(&self) {
        self.closing.cancel();
        self.syncs.close();
        self.syncs.wait().await;
    }
}
