//! The `docker-network` resource.

use serde::Deserialize;
use winddown_core::{
    Call, Deletion, Description, Pin, Presence, Properties, PropertyError, Resource, ResourceError, async_trait,
};

use super::daemon::{Daemon, Daemons};
use super::pinned_id;
use crate::family::Kin;

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Fields {
    name: String,
    connection: Option<String>,
}

impl Kin for Network {
    const KIND: &str = "docker-network";
    type Fields = Fields;
    type Servers = Daemons;

    fn read(properties: &Properties, daemons: &Daemons) -> Result<Self, PropertyError> {
        let Fields { name, connection } = properties.parse()?;
        match name.trim() {
            "" => Err(PropertyError::field("name", "the name is empty")),
            "bridge" | "host" | "none" => {
                Err(PropertyError::field("name", format!("`{name}` is Docker's own network")))
            }
            _ => Ok(Network { daemon: daemons.get(connection.as_deref())?, name }),
        }
    }

    fn describe(&self, properties: Properties) -> Description {
        self.daemon.describe(properties, Self::KIND, &self.name)
    }
}

pub(super) struct Network {
    daemon: Daemon,
    name: String,
}

impl Network {
    /// The ids of the networks with exactly this name. Before Docker 25 there could be several.
    async fn holders_of_name(&self) -> Result<Vec<String>, ResourceError> {
        let all = self.daemon.client()?.list_networks(None).await.map_err(|error| self.daemon.explain(&error))?;
        Ok(all
            .into_iter()
            .filter(|found| found.name.as_ref() == Some(&self.name))
            .filter_map(|found| found.id)
            .collect())
    }

    async fn id(&self, call: &Call) -> Result<Option<String>, ResourceError> {
        if let Some(id) = pinned_id(call)? {
            return Ok(Some(id.to_owned()));
        }
        let mut holders = self.holders_of_name().await?;
        if holders.len() > 1 {
            return Err(ResourceError::refused(format!("{} networks are called `{}`", holders.len(), self.name)));
        }
        Ok(holders.pop())
    }
}

#[async_trait]
impl Resource for Network {
    async fn pin(&self, call: &Call) -> Result<Pin, ResourceError> {
        Ok(self.id(call).await?.map_or(Pin::Absent, Pin::Present))
    }

    async fn server(&self, _call: &Call) -> Result<Option<String>, ResourceError> {
        Ok(Some(self.daemon.address().to_owned()))
    }

    async fn probe(&self, call: &Call) -> Result<Presence, ResourceError> {
        let (pinned, holders) = (pinned_id(call)?, self.holders_of_name().await?);
        Ok(if holders.is_empty() {
            Presence::Gone
        } else if pinned.is_none_or(|id| holders.iter().any(|holder| holder == id)) {
            Presence::Stopped
        } else {
            Presence::Replaced
        })
    }

    async fn delete(&self, call: &Call) -> Result<Deletion, ResourceError> {
        let Some(id) = self.id(call).await? else { return Ok(Deletion::NotFound) };
        let removed = self.daemon.found(&id, self.daemon.client()?.remove_network(&id).await)?;
        Ok(removed.map_or(Deletion::NotFound, |()| Deletion::Done))
    }
}
