//! What the stores that are reached over a network have in common.

pub(crate) mod address;
pub(crate) mod lease;
pub(crate) mod tls;

use std::sync::Arc;
use std::time::Duration;

use winddown_core::store::{CoordinationStore, StoreError};
use winddown_core::text::{format_duration, printable};

use crate::guarded::guard;
use crate::support::unavailable;
use crate::without_secrets;

const CALL_TIME: Duration = Duration::from_secs(10);
/// Shorter than a call, so that a call which has to reconnect fails with the cause.
pub(crate) const CONNECT_TIME: Duration = Duration::from_secs(9);
/// For connecting and making the schema. A command must have said what is wrong within 15 s.
const OPEN_TIME: Duration = Duration::from_secs(13);

pub(crate) async fn open<S: CoordinationStore + 'static>(
    opening: impl Future<Output = Result<S, StoreError>>,
    backend: &'static str,
    url: &str,
) -> Result<Arc<dyn CoordinationStore>, StoreError> {
    match tokio::time::timeout(OPEN_TIME, opening).await {
        Ok(store) => Ok(guard(store?, backend, CALL_TIME, url)),
        Err(_) => Err(unavailable(format!("{} gave {}", printable(&without_secrets(url)), no_answer(OPEN_TIME)))),
    }
}

pub(crate) fn no_answer(time: Duration) -> String {
    format!("no answer within {}", format_duration(time))
}

/// `host:port`, with an IPv6 address in brackets.
pub(crate) fn host_and_port(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
