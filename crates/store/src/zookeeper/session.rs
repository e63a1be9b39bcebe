//! A session as an ephemeral znode.

use std::sync::Arc;
use std::time::Duration;

use winddown_core::async_trait;
use winddown_core::store::{Session, StoreError};
use zookeeper_client::{Acls, Client, CreateMode, Error};

use super::layout::session_path;
use crate::network::lease::{Lease, LeasedSession, Moment};
use crate::support::{new_session_id, unavailable};

const RELEASE_RETRY_PAUSE: Duration = Duration::from_millis(500);

pub(super) async fn open(client: Client, acls: Acls<'static>) -> Result<Arc<dyn Session>, Error> {
    let (id, ttl, asked_at) = (new_session_id(), client.session_timeout(), Moment::now());
    let path = session_path(&id);
    client.create(&path, &[], &CreateMode::Ephemeral.with_acls(acls)).await?;
    Ok(LeasedSession::keep(id, ttl, asked_at, Ephemeral { client, path, previous_renewal: asked_at }))
}

struct Ephemeral {
    client: Client,
    path: String,
    previous_renewal: Moment,
}

#[async_trait]
impl Lease for Ephemeral {
    /// More than half a tick, since a session lasts at least two. `renew` relies on that.
    const RENEWAL_SHARE: f64 = 0.3;

    /// The leader expires sessions, and followers tell it whom they have heard from only every half
    /// tick. So an answer proves that the leader knows of the renewal before this one. The check
    /// goes in a `multi` because that needs a quorum: a deposed leader would still answer a read.
    async fn renew(&mut self) -> Result<Option<Moment>, StoreError> {
        let asked_at = Moment::now();
        let check = async {
            let mut writer = self.client.new_multi_writer();
            writer.add_check_version(&self.path, 0)?;
            Ok(writer.commit().await?)
        };
        match check.await {
            Ok(_) => Ok(Some(std::mem::replace(&mut self.previous_renewal, asked_at))),
            Err(Error::NoNode) => Ok(None),
            Err(_) if self.client.state().is_terminated() => Ok(None),
            Err(error) => Err(unavailable(error.to_string())),
        }
    }

    /// The store goes on using the client, which would keep the znode alive, so this does not give up.
    async fn release(&mut self) {
        while !matches!(self.client.delete(&self.path, None).await, Ok(()) | Err(Error::NoNode))
            && !self.client.state().is_terminated()
        {
            tokio::time::sleep(RELEASE_RETRY_PAUSE).await;
        }
    }
}
