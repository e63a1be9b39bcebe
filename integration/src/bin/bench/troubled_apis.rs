//! APIs that go away for a while, or that ration their calls, and the peer that is run against the latter.

use std::process::Command;
use std::time::{Duration, Instant};

use winddown_integration::measure::{Bench, Cost, Table};
use winddown_integration::{Api, Reply, Request};

const LATENCY: Duration = Duration::from_millis(20);

fn refused(api: &Api) -> Vec<Request> {
    api.history().into_iter().filter(|request| request.status.is_some_and(|status| status >= 429)).collect()
}

/// Deletes of which two fifths get through before the API goes down.
pub(crate) struct Outage {
    pub(crate) deletes: usize,
    length: Duration,
    table: Table,
}

impl Outage {
    /// `by` says who deletes.
    pub(crate) fn new(bench: &Bench, by: &str) -> Self {
        let (deletes, length) = bench.size((1000, Duration::from_secs(30)), (20, Duration::from_millis(300)));
        let title = format!("{deletes} deletes of 20 ms by {by}, with an outage of {length:?} after two fifths");
        Self { deletes, length, table: Table::new(title) }
    }

    /// `delete` makes the rows and deletes them, and fails unless all go.
    pub(crate) async fn measure(mut self, delete: impl AsyncFn(&Api) -> Cost) {
        self.table.row("No outage", delete(&Api::builder().latency(LATENCY).start()).await, "");
        for status in [502, 503] {
            let api = Api::builder().latency(LATENCY).start();
            let (served, length, mut deletes, mut began) = (self.deletes * 2 / 5, self.length, 0, None);
            api.intercept(move |request| {
                deletes += usize::from(request.method == "DELETE");
                let is_down = deletes > served && began.get_or_insert(request.started).elapsed() < length;
                is_down.then(|| Reply::status(status))
            });
            let cost = delete(&api).await;
            let (refused, history) = (refused(&api), api.history());
            let after = history[history.len() - 1].started.saturating_duration_since(refused[0].started + length);
            let note = format!("no failure; {} calls meanwhile; all gone {after:.1?} after its end", refused.len());
            self.table.row(format!("It answers {status}"), cost, note);
        }
        self.table.print();
    }
}

/// Deletes on an API that holds a second's worth of them, and tells a caller who finds it empty to wait a second.
pub(crate) struct TokenBucket {
    pub(crate) deletes: usize,
    rounds: usize,
    pub(crate) table: Table,
}

impl TokenBucket {
    const RATE: f64 = 100.0;

    /// Its first row is curl's.
    pub(crate) async fn beside_curl(bench: &Bench) -> Self {
        let deletes = bench.size(2000, 10);
        let table = Table::new(format!("{deletes} deletes of 20 ms, on an API that allows {} a second", Self::RATE));
        let mut bucket = Self { deletes, rounds: bench.size(3, 1), table };
        let curl = async |api: &Api| {
            api.add((0..deletes).map(|index| format!("/rows/{index}")));
            let script = r#"seq 0 "$1" | xargs -P 16 -I{} curl -q -s --noproxy '*' --retry 10 -X DELETE "$2/{}""#;
            Cost::of(Command::new("sh").args(["-c", script, "sh", &(deletes - 1).to_string(), &api.url("/rows")])).0
        };
        if bench.has_peer("curl") {
            bucket.measure("xargs -P 16 curl --retry 10", curl).await;
        }
        bucket
    }

    /// `delete` makes the rows and deletes them.
    pub(crate) async fn measure(&mut self, name: &str, delete: impl AsyncFn(&Api) -> Cost) {
        let mut rounds = Vec::new();
        for _ in 0..self.rounds {
            let api = Self::api();
            rounds.push((delete(&api).await, refused(&api).len(), api.remaining().len()));
        }
        rounds.sort_by_key(|(cost, ..)| cost.wall);
        let (cost, refused, left) = rounds[rounds.len() / 2];
        self.table.row(name, cost, format!("{refused} refused calls, {left} left"));
    }

    fn api() -> Api {
        let api = Api::builder().latency(LATENCY).start();
        let (mut tokens, mut filled) = (Self::RATE, Instant::now());
        api.intercept(move |request| {
            let now = Instant::now();
            (tokens, filled) = ((tokens + (now - filled).as_secs_f64() * Self::RATE).min(Self::RATE), now);
            let is_delete = request.method == "DELETE";
            if is_delete && tokens < 1.0 {
                return Some(Reply::status(429).header("retry-after", "1"));
            }
            tokens -= f64::from(is_delete);
            None
        });
        api
    }
}
