//! Wall-clock time as ZooKeeper gives it: milliseconds since 1970.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub(crate) type Millis = i64;

pub(crate) fn now() -> Millis {
    of(SystemTime::now())
}

pub(crate) fn of(time: SystemTime) -> Millis {
    span(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

pub(crate) fn span(duration: Duration) -> Millis {
    Millis::try_from(duration.as_millis()).unwrap_or(Millis::MAX)
}

/// RFC 3339, rounded up to the second so that "can go at" is never early.
pub(crate) fn format(time: Millis) -> String {
    const END_OF_YEAR_9999: u64 = 253_402_300_799;
    let seconds = u64::try_from(time).unwrap_or(0).div_ceil(1000).min(END_OF_YEAR_9999);
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds)).to_string()
}
