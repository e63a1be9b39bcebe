//! One fault that random runs meet too seldom.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::unbounded_channel;
use tokio::time::sleep;
use winddown_core::CoordinationStore;
use winddown_core::store::Commit;

use super::store::Link;
use crate::Limits;
use crate::ambient::{Ambient, lock};
use crate::plan::graph::Target;
use crate::stored::Db;
use crate::targets::Targets;
use crate::telemetry::Metrics;

#[tokio::test(start_paused = true)]
async fn a_late_copy_of_a_commit_does_not_queue_a_worker_that_has_left() {
    let link = Link { world: Arc::default(), state: Arc::default() };
    let target = Target { name: "row".into(), is_local: false, limits: Limits::new().with_concurrency(1) };
    let ask = async |seed| {
        let db = Db::new(Arc::new(link.clone()), Ambient::simulated(tokio::time::Instant::now(), seed));
        let targets = Targets::new(db, Arc::new(Metrics::new()), link.open_session(Duration::ZERO).await.unwrap());
        let (sender, permits) = unbounded_channel();
        let seat = targets.seat(0, &target, sender);
        seat.want(1);
        sleep(Duration::from_secs(1)).await;
        (seat, permits, targets)
    };
    let _holder = ask(1).await;
    lock(&link.state).keeps_back = Some("wait-");
    let (seat, _, _targets) = ask(2).await;
    drop(seat);
    sleep(Duration::from_secs(2)).await;

    let late = lock(&link.state).kept_back.take().unwrap();
    assert_eq!(link.commit(&late).await.unwrap(), Commit::Conflict);
}
