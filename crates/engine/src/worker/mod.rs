//! A worker: it takes up whatever lanes it may run, for as long as it lives.

mod listener;
mod scan;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use listener::{Summoned, listen};
use scan::Scanner;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use winddown_core::store::{Expect, StoreErrorKind, Transaction, Version};

use crate::error::Error;
use crate::fleet::Context;
use crate::fleet::SessionState;
use crate::lane;
use crate::stored::keys::{self, LaneId};
use crate::stored::{Snapshot, to_json};
use crate::teardown::collect;
use futures::future::BoxFuture;

/// The most lanes that one worker owns at once.
const MAX_LANES: usize = 1024;
/// Summonses that come faster than this share a scan. After a slow scan the gap is longer, so that a
/// busy store spends its time on teardowns.
const SCAN_GAP: Duration = Duration::from_millis(20);
const LONGEST_SCAN_GAP: Duration = Duration::from_millis(200);
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
/// How long a worker that is told to stop may spend telling the others.
const HANDOVER: Duration = Duration::from_secs(3);

type LaneTasks = JoinSet<(LaneId, Result<(), Error>)>;

pub(crate) async fn work(context: &Arc<Context>, mut on_readiness: impl FnMut(bool) + Send) -> Result<(), Error> {
    context.is_worker.store(true, Ordering::Relaxed);
    while !context.interrupt.is_cancelled() {
        let outcome = match context.interrupt.run_until_cancelled(context.session()).await {
            Some(Ok(session)) => work_in_session(context, &session, &mut on_readiness).await,
            Some(Err(error)) => Err(error),
            None => break,
        };
        on_readiness(false);
        match outcome {
            Err(Error::Store(error)) if error.kind() == StoreErrorKind::NewerFormat => return Err(error.into()),
            Err(error) => tracing::warn!(%error, "waiting for the store"),
            Ok(()) => {}
        }
        context.interrupt.run_until_cancelled(context.db.environment.pause(RECONNECT_PAUSE)).await;
    }
    Ok(())
}

fn work_in_session<'a>(
    context: &'a Arc<Context>,
    session: &'a Arc<SessionState>,
    on_readiness: &'a mut (dyn FnMut(bool) + Send),
) -> BoxFuture<'a, Result<(), Error>> {
    Box::pin(async move {
        let registration = register(context, session).await?;
        tracing::info!(session = %session.lease.id(), host = context.options.host, ttl = ?session.lease.ttl(), "worker ready");
        on_readiness(true);
        let (mut tasks, mut running) = (LaneTasks::new(), BTreeSet::new());
        tokio::select! {
            biased;
            () = session.lease.lost() => return Ok(()),
            () = context.interrupt.cancelled() => {}
            () = take_lanes(context, session, registration, &mut tasks, &mut running) => {}
        }
        on_readiness(false);
        let mut resignation = Transaction::new();
        resignation.delete(keys::worker(session.lease.id()), None).quietly();
        let _ = futures::join!(tokio::time::timeout(HANDOVER, context.db.commit(&resignation)), tasks.join_all());
        let summon = |lane: LaneId| async move {
            context.summon_workers(&Snapshot::require(&context.db, &lane.teardown).await?, false).await
        };
        let _ = tokio::time::timeout(HANDOVER, futures::future::join_all(running.into_iter().map(summon))).await;
        Ok(())
    })
}

/// Never returns.
async fn take_lanes(
    context: &Arc<Context>,
    session: &Arc<SessionState>,
    registration: Option<Version>,
    tasks: &mut LaneTasks,
    running: &mut BTreeSet<LaneId>,
) {
    let me = session.lease.id();
    let (summons, mut summoned) = mpsc::channel(1);
    let _listener =
        AbortOnDropHandle::new(tokio::spawn(listen(context.db.clone(), keys::worker(me), registration, summons)));
    let mut collector: Option<AbortOnDropHandle<()>> = None;
    let (mut scanner, mut claimable) = (Scanner::default(), VecDeque::new());
    // The lanes that it was summoned for while it ran them. They may have been opened again meanwhile.
    let mut summoned_again = BTreeSet::new();
    let (mut scan_due, mut next_summons, mut collected) = (Instant::now(), Instant::now(), Instant::now());
    loop {
        while running.len() < MAX_LANES
            && let Some(id) = claimable.pop_front()
        {
            if running.insert(LaneId::clone(&id)) {
                let (context, session) = (context.clone(), session.clone());
                tasks.spawn(async move { (id.clone(), lane::run(context, session, id).await) });
            }
        }
        let summons = async {
            tokio::time::sleep_until(next_summons).await;
            summoned.recv().await
        };
        let is_thorough = tokio::select! {
            biased;
            Some(joined) = tasks.join_next() => {
                let (id, outcome) = joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                running.remove(&id);
                claimable.extend(summoned_again.take(&id).filter(|_| outcome.is_ok()));
                if let Err(error) = outcome {
                    tracing::warn!(%error, teardown = %id.teardown, "could not run a lane");
                    if !error.is_outage() {
                        scanner.set_aside(id);
                    }
                }
                continue;
            }
            () = tokio::time::sleep_until(scan_due) => true,
            Some(summoned) = summons => match summoned {
                Summoned::ToScan => false,
                Summoned::ToTake(lanes) => {
                    for lane in lanes.into_iter().filter(|lane| !scanner.is_set_aside(lane)) {
                        if running.contains(&lane) {
                            summoned_again.insert(lane);
                        } else {
                            claimable.push_back(lane);
                        }
                    }
                    continue;
                }
            },
        };
        let began = Instant::now();
        let scan = scanner.scan(context, me, running, is_thorough).await;
        next_summons = Instant::now() + (began.elapsed() * 4).clamp(SCAN_GAP, LONGEST_SCAN_GAP);
        let Ok(scan) = scan.inspect_err(|error| tracing::warn!(%error, "could not look for work")) else {
            scan_due = Instant::now() + context.db.environment.jittered(RECONNECT_PAUSE);
            continue;
        };
        let next = Instant::now() + context.db.environment.jittered(scan.next_in);
        if is_thorough {
            claimable.clear();
            scan_due = next;
        } else if scan.claimable.is_empty() {
            // The summons was for a lane that is known already: one handed over, or opened again.
            scan_due = scan_due.min(Instant::now() + LONGEST_SCAN_GAP);
        } else {
            scan_due = scan_due.min(next);
        }
        claimable.extend(scan.claimable);
        let collect_every =
            context.options.retention.clamp(Duration::from_secs(1), Duration::from_secs(60)) * scan.fleet_size;
        if collected.elapsed() >= collect_every && collector.as_ref().is_none_or(AbortOnDropHandle::is_finished) {
            let context = context.clone();
            collected = Instant::now();
            collector = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                let _ = collect(&context, "").await.inspect_err(|error| tracing::warn!(%error, "could not collect"));
            })));
        }
    }
}

async fn register(context: &Context, session: &SessionState) -> Result<Option<Version>, Error> {
    let mut transaction = Transaction::new();
    transaction.put(keys::worker(session.lease.id()), Expect::Absent, to_json(&context.abilities)).quietly();
    Ok(context.db.commit(&transaction).await?.and_then(|versions| versions.first().copied()))
}
