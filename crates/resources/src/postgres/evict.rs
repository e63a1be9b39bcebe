//! The ladder that empties a database of its sessions.

use std::time::Duration;

use tokio_postgres::types::Type;
use winddown_core::ladder::{Action, Applied, Ladder, LadderError, Rung, Standing, Step, Stoppable, Wait};
use winddown_core::{ResourceError, async_trait};

use super::session::Session;

/// Enough for ordinary transactions to end. A pool's idle sessions never leave, however long the wait.
pub(super) const DEFAULT_GRACE: Duration = Duration::from_secs(5);

/// PostgreSQL has no event for the end of a session.
const POLL: Duration = Duration::from_millis(100);

/// Autovacuum has no user, and DROP DATABASE ends it by itself.
const SESSIONS: &str = "FROM pg_stat_activity WHERE datid = $1 AND usesysid IS NOT NULL AND pid <> pg_backend_pid()";

pub(super) fn ladder(grace: Duration, max_rung: Option<&str>) -> Result<Ladder, LadderError> {
    let own = || Action::OwnStop(Default::default());
    let ladder = Ladder::new(vec![
        Rung::new("wait", Action::Nothing, Wait::Fixed(grace)),
        Rung::new("cancel", own(), Wait::Fixed(grace / 2)),
        Rung::new("terminate", own(), Wait::Rest),
    ])?;
    ladder.up_to(max_rung.unwrap_or("terminate"))
}

/// The sessions of one database.
pub(super) struct Occupants<'a> {
    pub(super) session: &'a Session,
    pub(super) database: u32,
}

impl Occupants<'_> {
    pub(super) async fn standing(&self) -> Result<Standing, ResourceError> {
        let query = format!("SELECT array_agg(format('pid %s of %s', pid, usename) ORDER BY pid) {SESSIONS}");
        let found: Option<Option<Vec<String>>> = self.session.value(&query, &[(&self.database, Type::OID)]).await?;
        Ok(match found.flatten().as_deref() {
            None | Some([]) => Standing::Down,
            Some([only]) => Standing::Up(format!("a session is still open, {only}")),
            Some(all @ [first, ..]) => Standing::Up(format!("{} sessions are still open, such as {first}", all.len())),
        })
    }
}

#[async_trait]
impl Stoppable for Occupants<'_> {
    async fn apply(&mut self, step: &Step) -> Result<Applied, ResourceError> {
        let function = match step.rung.name.as_str() {
            "cancel" => "pg_cancel_backend",
            "terminate" => "pg_terminate_backend",
            _ => return Ok(Applied::Done),
        };
        self.session.rows(&format!("SELECT {function}(pid) {SESSIONS}"), &[(&self.database, Type::OID)]).await?;
        Ok(Applied::Done)
    }

    async fn wait_until_down(&mut self) -> Result<(), ResourceError> {
        while self.standing().await? != Standing::Down {
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    async fn check(&mut self, _time_left: Duration) -> Result<Standing, ResourceError> {
        self.standing().await
    }
}
