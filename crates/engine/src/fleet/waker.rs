//! Waking one worker, and telling it for which lanes, so that it need not read everyone else's.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::task::TaskTracker;
use winddown_core::store::{Expect, Key, SessionId, Transaction, Version};

use crate::error::Error;
use crate::lock::lock;
use crate::stored::keys::{self, LaneId};
use crate::stored::{Abilities, Db, Summons, to_json};

/// The time between writes while wishes keep coming. On Postgres each stirs every worker, and many small ones would
/// also keep the woken worker's commits from sharing statements.
const WRITE_GAP: Duration = Duration::from_millis(50);
/// A busy worker may read its record less often than it is written, so each write repeats the last few.
const MOST_SUMMONSES: usize = 4;
/// Keeps the record small. For more lanes than this, a scan costs little by comparison.
const MOST_LANES: usize = 512;

/// A lane for the worker to take, or with none, that it look through all the open lanes.
pub(super) type Wish = Option<LaneId>;

pub(super) struct Waker {
    key: Key,
    abilities: Abilities,
    next: Mutex<NextWrite>,
    /// Locked while a commit is on its way.
    written: tokio::sync::Mutex<Written>,
}

#[derive(Default)]
struct NextWrite {
    /// A task is on its way to write them, unless there are none.
    wishes: Vec<Wish>,
    last_began: Option<Instant>,
    /// After a rest two writes may follow each other at once, as the first leaves before a burst is all in.
    not_before: Option<Instant>,
}

impl NextWrite {
    fn begin(&mut self) -> Vec<Wish> {
        let now = Instant::now();
        let is_rested = self.last_began.replace(now).is_none_or(|began| now - began > WRITE_GAP * 2);
        self.not_before = (!is_rested).then_some(now + WRITE_GAP);
        std::mem::take(&mut self.wishes)
    }
}

/// The worker's record, as this engine last read or wrote it.
#[derive(Default)]
struct Written {
    version: Option<Version>,
    summonses: Vec<Summons>,
}

impl Waker {
    /// `version` is that at which the record was read, if it is known.
    pub(super) fn new(session: &SessionId, abilities: &Abilities, version: Option<Version>) -> Arc<Self> {
        let written = Written { version, summonses: Vec::new() };
        Arc::new(Self {
            key: keys::worker(session),
            abilities: abilities.clone(),
            next: Mutex::default(),
            written: written.into(),
        })
    }

    /// Waits for the write only if it can be made at once. Otherwise it follows in one of `tasks`.
    /// If it fails or is never made, the fleet's scans find the lanes.
    pub(super) async fn wake(self: Arc<Self>, db: &Db, tasks: &TaskTracker, wishes: Vec<Wish>) {
        let due = {
            let mut next = lock(&self.next);
            let is_planned = !next.wishes.is_empty();
            next.wishes.extend(wishes);
            if is_planned {
                return;
            }
            next.not_before.filter(|due| *due > Instant::now())
        };
        let db = db.clone();
        let task = tasks.spawn(async move {
            if let Some(due) = due {
                tokio::time::sleep_until(due).await;
            }
            let _ = self.write(&db).await.inspect_err(|error| tracing::warn!(%error, "could not wake a worker"));
        });
        if due.is_none() {
            let _ = task.await;
        }
    }

    async fn write(&self, db: &Db) -> Result<(), Error> {
        let mut written = self.written.lock().await;
        let wishes = lock(&self.next).begin();
        let names: Option<Vec<_>> = wishes.into_iter().map(|lane| Some(lane?.work().name().to_owned())).collect();
        let Written { version, summonses } = std::mem::take(&mut *written);
        if let Some((version, lanes)) = version.zip(names).filter(|(_, lanes)| lanes.len() <= MOST_LANES) {
            let summons = Summons { follows: version.to_raw(), lanes };
            *written = self.commit(db, Expect::Version(version), with_latest(summonses, summons)).await?;
        }
        if written.version.is_none() {
            // This may overwrite another engine's summons, so it names nothing, and the worker scans.
            *written = self.commit(db, Expect::Present, Vec::new()).await?;
        }
        Ok(())
    }

    async fn commit(&self, db: &Db, expect: Expect, summonses: Vec<Summons>) -> Result<Written, Error> {
        let record = Abilities { summonses, ..self.abilities.clone() };
        let versions = db.commit(Transaction::new().put(self.key.clone(), expect, to_json(&record))).await?;
        Ok(Written { version: versions.and_then(|versions| versions.first().copied()), summonses: record.summonses })
    }
}

fn with_latest(mut summonses: Vec<Summons>, latest: Summons) -> Vec<Summons> {
    summonses.push(latest);
    let lanes = |summonses: &[Summons]| summonses.iter().map(|summons| summons.lanes.len()).sum::<usize>();
    while summonses.len() > MOST_SUMMONSES || lanes(&summonses) > MOST_LANES {
        summonses.remove(0);
    }
    summonses
}
