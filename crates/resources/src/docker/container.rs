//! The `docker-container` resource.

use std::collections::HashMap;

use bollard::errors::Error;
use bollard::models::{ContainerInspectResponse, ContainerStateStatusEnum};
use bollard::query_parameters::{ListContainersOptions, RemoveContainerOptions};
use serde::Deserialize;
use winddown_core::{
    Call, Deletion, Description, Pin, Presence, Properties, PropertyError, Resource, ResourceError, async_trait,
};

use super::daemon::{Daemon, Daemons};
use super::stop::{self, LadderChoice};
use super::{check_name, pinned_id};
use crate::family::Kin;

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Fields {
    name: String,
    connection: Option<String>,
    ladder: Option<String>,
    max_rung: Option<String>,
    #[serde(default)]
    remove_anonymous_volumes: bool,
}

impl Kin for Container {
    const KIND: &str = "docker-container";
    type Fields = Fields;
    type Servers = Daemons;

    fn read(properties: &Properties, daemons: &Daemons) -> Result<Self, PropertyError> {
        let fields: Fields = properties.parse()?;
        check_name(&fields.name)?;
        Ok(Container {
            ladder: LadderChoice::new(fields.ladder, fields.max_rung)?,
            daemon: daemons.get(fields.connection.as_deref())?,
            name: fields.name,
            removes_anonymous_volumes: fields.remove_anonymous_volumes,
        })
    }

    fn describe(&self, properties: Properties) -> Description {
        self.daemon.describe(properties, Self::KIND, &self.name)
    }
}

pub(super) struct Container {
    daemon: Daemon,
    name: String,
    ladder: LadderChoice,
    removes_anonymous_volumes: bool,
}

impl Container {
    /// The id of the container with exactly this name. Docker's own lookup would take a missing
    /// `db` for any container whose id begins with those letters.
    async fn holder_of_name(&self) -> Result<Option<String>, ResourceError> {
        let filters = HashMap::from([("name".to_owned(), vec![self.name.clone()])]);
        let options = ListContainersOptions { all: true, filters: Some(filters), ..Default::default() };
        let similar = self.daemon.client()?.list_containers(Some(options)).await;
        let exact = format!("/{}", self.name);
        let mut similar = similar.map_err(|error| self.daemon.explain(&error))?.into_iter();
        Ok(similar.find(|found| found.names.iter().flatten().any(|name| *name == exact)).and_then(|found| found.id))
    }

    async fn id(&self, call: &Call) -> Result<Option<String>, ResourceError> {
        match pinned_id(call)? {
            Some(id) => Ok(Some(id.to_owned())),
            None => self.holder_of_name().await,
        }
    }
}

pub(super) async fn inspect(daemon: &Daemon, id: &str) -> Result<Option<ContainerInspectResponse>, ResourceError> {
    daemon.found(id, daemon.client()?.inspect_container(id, None).await)
}

#[async_trait]
impl Resource for Container {
    async fn pin(&self, _call: &Call) -> Result<Pin, ResourceError> {
        Ok(self.holder_of_name().await?.map_or(Pin::Absent, Pin::Present))
    }

    async fn server(&self, _call: &Call) -> Result<Option<String>, ResourceError> {
        Ok(Some(self.daemon.address().to_owned()))
    }

    async fn probe(&self, call: &Call) -> Result<Presence, ResourceError> {
        let Some(id) = self.id(call).await? else { return Ok(Presence::Gone) };
        let Some(container) = inspect(&self.daemon, &id).await? else {
            let newcomer = self.holder_of_name().await?.filter(|holder| *holder != id);
            return Ok(if newcomer.is_some() { Presence::Replaced } else { Presence::Gone });
        };
        let state = container.state.unwrap_or_default();
        Ok(if state.status == Some(ContainerStateStatusEnum::REMOVING) {
            Presence::Deleting
        } else if state.running == Some(true) {
            Presence::Running
        } else {
            Presence::Stopped
        })
    }

    async fn stop(&self, call: &Call) -> Result<(), ResourceError> {
        let Some(id) = self.id(call).await? else { return Ok(()) };
        stop::stop(&self.daemon, &id, &self.ladder, call).await
    }

    async fn delete(&self, call: &Call) -> Result<Deletion, ResourceError> {
        let Some(id) = self.id(call).await? else { return Ok(Deletion::NotFound) };
        // Never by force: that would kill a container which was started again, past any maximum rung.
        let options = RemoveContainerOptions { v: self.removes_anonymous_volumes, force: false, link: false };
        match self.daemon.client()?.remove_container(&id, Some(options)).await {
            Err(Error::DockerResponseServerError { status_code: 409, message }) if message.contains("in progress") => {
                Ok(Deletion::Accepted)
            }
            result => Ok(self.daemon.found(&id, result)?.map_or(Deletion::NotFound, |()| Deletion::Done)),
        }
    }
}
