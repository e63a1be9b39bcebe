//! Waiting for conditions, and names and ports that no other test has.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// How long any wait may take. It is for a badly loaded machine; a passing test never gets near it.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Waits until `check` holds, and panics naming `what` if it never does.
pub async fn eventually<F: Future<Output = bool>>(what: &str, mut check: impl FnMut() -> F) {
    eventually_some(what, || {
        let holds = check();
        async { holds.await.then_some(()) }
    })
    .await;
}

/// Waits until `check` gives a value, and panics naming `what` if it never does.
pub async fn eventually_some<T, F: Future<Output = Option<T>>>(what: &str, mut check: impl FnMut() -> F) -> T {
    let started = Instant::now();
    let poll = async {
        loop {
            if let Some(value) = check().await {
                return value;
            }
            let pause = (started.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(400));
            tokio::time::sleep(pause).await;
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.unwrap_or_else(|_| panic!("waited {PATIENCE:?} in vain for {what}"))
}

/// `prefix` and a random tail, valid as the name of a container, a database or a znode.
pub fn unique_name(prefix: &str) -> String {
    format!("{prefix}{:012x}", fastrand::u64(..1 << 48))
}

/// A free port on loopback, below the range from which the kernel and Docker pick theirs.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let is_free = |port: &u16| GIVEN.lock().unwrap().insert(*port) && TcpListener::bind(("127.0.0.1", *port)).is_ok();
    std::iter::repeat_with(|| fastrand::u16(10_000..20_000)).take(10_000).find(is_free).expect("a free port")
}
