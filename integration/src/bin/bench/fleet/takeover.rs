//! How long a teardown stands still after its owner is killed.

use std::time::{Duration, Instant};

use winddown_core::Properties;
use winddown_engine::ResourceSpec;
use winddown_integration::Api;
use winddown_integration::measure::{Bench, Table, median};

use super::servers::{BACKENDS, Fleet, Servers};

pub(super) async fn after_kill(bench: &Bench, servers: &Servers) {
    let (others, ttl, rounds) = bench.size((23, 10, 5), (1, 2, 1));
    let mut table = Table::new(format!("From kill -9 of an owner to the next DELETE, with {others} other workers"));
    table.row("The session's time to live", Duration::from_secs(ttl), "");
    for backend in BACKENDS {
        let mut times = Vec::new();
        for _ in 0..rounds {
            times.push(one_takeover(&servers.new_store(backend).await, others, ttl).await);
        }
        let longest = format!("longest of {rounds}: {:.2} s", times.iter().max().unwrap().as_secs_f64());
        table.row(format!("{backend:?}"), median(times), longest);
    }
    table.print();
}

async fn one_takeover(url: &str, others: usize, ttl: u64) -> Duration {
    let (api, settings) = (Api::start(), format!("session_ttl = '{ttl}s'"));
    api.add(["/row"]);
    api.hold_deletes_after(0);
    let mut owner = Fleet::start_with(url, 1, &settings).await;
    let row = || ResourceSpec::new("row", "http", Properties::new().with("url", api.url("/row")));
    owner.submit(&owner.plans(1, |_, stack| _ = stack.resource(row()).unwrap())[0]).await;
    api.wait_for_deletes(1).await;
    let _others = Fleet::start_with(url, others, &settings).await;

    let (killed, sent) = (Instant::now(), api.deletes().len());
    owner.workers[0].kill().await;
    api.wait_for_deletes(sent + 1).await;
    api.release();
    api.deletes()[sent].started - killed
}
