//! The calls of an `http` resource, and the redirects that they follow.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::LOCATION;
use reqwest::{Method, StatusCode};
use tokio::sync::Mutex;
use url::Url;
use winddown_core::{Call, Deletion, Presence, Resource, ResourceError, async_trait};

use super::address::{footprint, shown};
use super::connection::{Answer, Connection};
use super::reply::retry_after;
use crate::server::reason;

const MAX_REDIRECTS: usize = 5;

pub(super) struct HttpResource {
    connection: Arc<Connection>,
    url: Url,
    is_probed: bool,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// Many APIs answer 204 and finish later, so any success is followed by polling, not by a
    /// second DELETE.
    delete_succeeded: bool,
    /// The `Retry-After` of the last answer that said to wait.
    next_poll: Option<Duration>,
}

impl HttpResource {
    pub(super) fn new(connection: Arc<Connection>, url: Url, is_probed: bool) -> Self {
        Self { connection, url, is_probed, progress: Mutex::default() }
    }

    /// Sends a request, following redirects that are safe. One that is not comes back as the answer.
    async fn request(&self, method: Method, call: &Call) -> Result<Answer, ResourceError> {
        let mut url = self.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut answer = self.connection.send(&method, &url, call).await?;
            let location = answer.headers.get(LOCATION).and_then(|value| url.join(value.to_str().ok()?).ok());
            let Some(location) = location.filter(|_| answer.status.is_redirection()) else { return Ok(answer) };
            if let Some(objection) = objection(answer.status, &self.url, &location) {
                let location = reason(&shown(&location));
                answer.summary =
                    format!("{}, a redirect to {location} that is not followed: {objection}", answer.summary);
                return Ok(answer);
            }
            url = location;
        }
        Err(ResourceError::give_up(format!("{method} {} is redirected over and over", shown(&self.url))))
    }
}

/// Why a redirect may lead to something other than the resource itself.
fn objection(status: StatusCode, resource: &Url, location: &Url) -> Option<&'static str> {
    let (from, to) = (footprint(resource), footprint(location));
    if location.origin() != resource.origin() || !location.username().is_empty() {
        Some("it leads to another origin")
    } else if from == to {
        None
    } else if to.contains(&from) {
        Some("it leads to something that contains the resource")
    } else if own_name(location) != own_name(resource) {
        Some("it leads to something of another name, perhaps a collection or a neighbour")
    } else if matches!(status.as_u16(), 301 | 307 | 308) {
        None
    } else {
        // A 302 or 303 often points at a login page or a list, where a 404 would prove nothing
        // and a DELETE could do harm.
        Some("only 301, 307 and 308 say that the resource itself has moved")
    }
}

/// What stays the same when an API moves: the last segment and the query.
fn own_name(url: &Url) -> (Option<&str>, Option<&str>) {
    (url.path().trim_end_matches('/').rsplit('/').next(), url.query())
}

#[async_trait]
impl Resource for HttpResource {
    /// Some APIs answer 404 to every GET, and would never be sent a DELETE.
    fn probes_first(&self) -> bool {
        false
    }

    async fn probe(&self, call: &Call) -> Result<Presence, ResourceError> {
        if !self.is_probed {
            return Ok(Presence::Unobservable);
        }
        let answer = self.request(Method::GET, call).await?;
        match answer.status.as_u16() {
            404 | 410 => Ok(Presence::Gone),
            200..=299 => {
                let mut progress = self.progress.lock().await;
                progress.next_poll = retry_after(&answer.headers).or(progress.next_poll);
                let is_deleting = progress.delete_succeeded || call.delete_accepted();
                Ok(if is_deleting { Presence::Deleting } else { Presence::Stopped })
            }
            405 | 501 => Err(ResourceError::give_up(format!(
                "{}; set `probe: false` to take the DELETE's word, unverified",
                answer.summary
            ))),
            _ => Err(answer.into_error()),
        }
    }

    async fn delete(&self, call: &Call) -> Result<Deletion, ResourceError> {
        let answer = self.request(Method::DELETE, call).await?;
        match answer.status.as_u16() {
            404 | 410 => Ok(Deletion::NotFound),
            status @ 200..=299 => {
                let next_poll = retry_after(&answer.headers);
                *self.progress.lock().await = Progress { delete_succeeded: true, next_poll };
                Ok(if status == 202 && self.is_probed { Deletion::Accepted } else { Deletion::Done })
            }
            // Web frameworks delete, then send the browser on to a list.
            302 | 303 if self.probe(call).await == Ok(Presence::Gone) => Ok(Deletion::Done),
            _ => Err(answer.into_error()),
        }
    }

    async fn wait(&self, call: &Call, pause: Duration) {
        let asked = self.progress.lock().await.next_poll.take().unwrap_or_default();
        // However long the server asks for, look again before the deadline.
        tokio::time::sleep(pause.max(asked.min(call.time_left() / 2))).await;
    }
}
