//! A session that a server expires, and that its holder trusts only as far as it has proof.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use winddown_core::async_trait;
use winddown_core::store::{Session, SessionId, StoreError};

use crate::support::lock;

/// The share of the time to live for which a renewal is trusted. The rest allows for clocks that
/// run at different rates, and for a call that was dispatched just before the end.
const TRUSTED_SHARE: f64 = 0.95;
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// How long `close` holds up its caller, who is usually about to exit.
const CLOSE_TIME: Duration = Duration::from_secs(3);

/// A reading of the clock that goes on while the machine is suspended, as the server's does.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Moment(Duration);

impl Moment {
    pub(crate) fn now() -> Self {
        Self(clock_gettime(ClockId::Boottime).try_into().unwrap_or(Duration::MAX))
    }
}

/// A backend's side of a session.
#[async_trait]
pub(crate) trait Lease: Send + 'static {
    /// The share of the time to live between renewals.
    const RENEWAL_SHARE: f64;

    /// Answers with a moment from which the server is sure to keep the session for its time to
    /// live, or `None` if the session has ended.
    async fn renew(&mut self) -> Result<Option<Moment>, StoreError>;

    /// Ends the session, or returns once it is sure to expire.
    async fn release(&mut self);
}

pub(crate) struct LeasedSession {
    id: SessionId,
    trust: Arc<Trust>,
    released: CancellationToken,
}

struct Trust {
    ttl: Duration,
    proven_at: Mutex<Moment>,
    ended: CancellationToken,
}

impl LeasedSession {
    /// Keeps alive a session that was asked for at `asked_at`.
    pub(crate) fn keep(id: SessionId, ttl: Duration, asked_at: Moment, mut lease: impl Lease) -> Arc<dyn Session> {
        let trust = Arc::new(Trust { ttl, proven_at: Mutex::new(asked_at), ended: CancellationToken::new() });
        let released = CancellationToken::new();
        let session = Self { id, trust: trust.clone(), released: released.clone() };
        tokio::spawn(async move {
            let _released = released.drop_guard();
            // Trust must end before the server is told, and also if this task is dropped.
            let ends_trust = trust.ended.clone().drop_guard();
            tokio::select! {
                () = trust.lapse() => {}
                () = renew_until_refused(&mut lease, &trust) => {}
            }
            drop(ends_trust);
            lease.release().await;
        });
        Arc::new(session)
    }
}

async fn renew_until_refused<L: Lease>(lease: &mut L, trust: &Trust) {
    let interval = trust.ttl.mul_f64(L::RENEWAL_SHARE);
    let mut pause = interval;
    loop {
        sleep(pause).await;
        pause = match lease.renew().await {
            Ok(Some(proof)) => {
                trust.extend(proof);
                interval
            }
            Ok(None) => return,
            Err(error) => {
                tracing::debug!(%error, "the session was not renewed");
                RETRY_PAUSE.min(interval).mul_f64(0.5 + fastrand::f64())
            }
        };
    }
}

impl Trust {
    fn left_after(&self, proof: Moment) -> Duration {
        (proof.0 + self.ttl.mul_f64(TRUSTED_SHARE)).saturating_sub(Moment::now().0)
    }

    fn left(&self) -> Duration {
        let proven_at = lock(&self.proven_at);
        if self.ended.is_cancelled() { Duration::ZERO } else { self.left_after(*proven_at) }
    }

    /// A proof that comes late is ignored: someone may have been told that trust had ended.
    fn extend(&self, proof: Moment) {
        let mut proven_at = lock(&self.proven_at);
        if !self.left_after(*proven_at).is_zero() {
            *proven_at = proof.max(*proven_at);
        }
    }

    async fn lapse(&self) {
        while let Some(left) = Some(self.left()).filter(|left| !left.is_zero()) {
            let _ = timeout(left, self.ended.cancelled()).await;
        }
    }
}

impl Drop for LeasedSession {
    fn drop(&mut self) {
        self.trust.ended.cancel();
    }
}

#[async_trait]
impl Session for LeasedSession {
    fn id(&self) -> &SessionId {
        &self.id
    }

    fn ttl(&self) -> Duration {
        self.trust.ttl
    }

    fn is_trusted(&self) -> bool {
        !self.trust.left().is_zero()
    }

    async fn lost(&self) {
        self.trust.lapse().await;
    }

    async fn close(&self) {
        self.trust.ended.cancel();
        let _ = timeout(CLOSE_TIME, self.released.cancelled()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renewal_extends_trust_but_never_revives_it() {
        let ttl = Duration::from_millis(1);
        let far_ahead = Moment(Moment::now().0 + Duration::from_secs(3600));
        let trust = |proven_at| Trust { ttl, proven_at: Mutex::new(proven_at), ended: CancellationToken::new() };

        let lapsed = trust(Moment(Moment::now().0 - ttl));
        lapsed.extend(far_ahead);
        assert_eq!(lapsed.left(), Duration::ZERO);

        let current = trust(Moment(Moment::now().0 + Duration::from_secs(600)));
        current.extend(far_ahead);
        assert!(current.left() > Duration::from_secs(601));
    }
}
