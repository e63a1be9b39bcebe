//! What a daemon holds of a Compose project.

use std::collections::{BTreeSet, HashMap};

use bollard::Docker;
use bollard::errors::Error;
use bollard::models::ContainerSummary;
use bollard::query_parameters::{ListContainersOptions, ListVolumesOptions};
use winddown_core::text::suggestion;

use super::ComposeError;
use crate::docker::daemon::Daemon;

const PROJECT: &str = "com.docker.compose.project";
const CONFIG_FILES: &str = "com.docker.compose.project.config_files";
const SERVICE: &str = "com.docker.compose.service";
const DEPENDS_ON: &str = "com.docker.compose.depends_on";
const CONFIG_HASH: &str = "com.docker.compose.config-hash";
const ONE_OFF: &str = "com.docker.compose.oneoff";
const NETWORK: &str = "com.docker.compose.network";
const VOLUME: &str = "com.docker.compose.volume";

type Labels = HashMap<String, String>;

#[derive(Default)]
pub(super) struct Project {
    pub(super) name: String,
    pub(super) containers: Vec<Container>,
    pub(super) networks: Vec<Shared>,
    pub(super) volumes: Vec<Shared>,
    pub(super) warnings: Vec<String>,
}

#[derive(Default)]
pub(super) struct Container {
    pub(super) name: String,
    pub(super) service: String,
    /// Made by `compose run`, so nothing depends on it.
    pub(super) is_one_off: bool,
    /// The services that it needs, if its labels say. Those of Compose 1 do not.
    pub(super) needs: Option<Vec<String>>,
    pub(super) config_files: Option<String>,
    pub(super) networks: Vec<String>,
    pub(super) volumes: Vec<String>,
}

/// A network or a volume.
pub(super) struct Shared {
    pub(super) name: String,
    /// What the Compose file calls it.
    pub(super) key: String,
}

impl Project {
    pub(super) async fn read(daemon: &Daemon, name: &str) -> Result<Self, ComposeError> {
        let client = daemon.client().map_err(|error| ComposeError::Daemon(error.to_string()))?;
        let listed = Self::list(&client, name).await;
        let (project, known) = listed.map_err(|error| ComposeError::Daemon(daemon.explain(&error).to_string()))?;
        if !known.contains(name) {
            let hint = suggestion(name, known.iter().map(String::as_str));
            let address = daemon.address();
            return Err(ComposeError::Input(format!("Docker at {address} has no Compose project `{name}`{hint}")));
        }
        Ok(project)
    }

    /// The project, and the names of all projects.
    async fn list(client: &Docker, name: &str) -> Result<(Self, BTreeSet<String>), Error> {
        let mut project = Self { name: name.to_owned(), ..Self::default() };
        let mut known = BTreeSet::new();
        let mut is_ours = |labels: &Labels| {
            known.extend(labels.get(PROJECT).cloned());
            labels.get(PROJECT).is_some_and(|owner| owner == name)
        };
        let filters = Some(HashMap::from([("label".to_owned(), vec![PROJECT.to_owned()])]));
        let options = ListContainersOptions { all: true, filters: filters.clone(), ..Default::default() };
        for mut summary in client.list_containers(Some(options)).await? {
            let labels = summary.labels.take().unwrap_or_default();
            if !is_ours(&labels) {
                continue;
            }
            let doubt = why_it_may_be_a_stranger(client, &summary, &labels).await?;
            let Some(container) = Container::new(summary, &labels) else { continue };
            match doubt {
                Some(why) => project.warnings.push(format!("container {} is left out: {why}", container.name)),
                None => project.containers.push(container),
            }
        }
        let shared = |name, labels: &Labels, key| Shared { name, key: labels.get(key).cloned().unwrap_or_default() };
        for network in client.list_networks(None).await? {
            if let (Some(name), Some(labels)) = (network.name, network.labels.filter(&mut is_ours)) {
                project.networks.push(shared(name, &labels, NETWORK));
            }
        }
        let volumes = client.list_volumes(Some(ListVolumesOptions { filters })).await?;
        project.warnings.extend(volumes.warnings.into_iter().flatten());
        for volume in volumes.volumes.into_iter().flatten().filter(|volume| is_ours(&volume.labels)) {
            project.volumes.push(shared(volume.name, &volume.labels, VOLUME));
        }
        Ok((project, known))
    }
}

/// Compose labels the images that it builds, `docker commit` keeps all of a container's labels, and
/// any container of such an image inherits them.
async fn why_it_may_be_a_stranger(
    client: &Docker,
    container: &ContainerSummary,
    own: &Labels,
) -> Result<Option<&'static str>, Error> {
    let Some(image) = &container.image_id else { return Ok(None) };
    let inherited = match client.inspect_image(image).await {
        Err(Error::DockerResponseServerError { status_code: 404, .. }) => {
            return Ok(Some("its image is gone, and its labels may have come from that"));
        }
        image => image?.config.and_then(|config| config.labels).unwrap_or_default(),
    };
    let only_inherits = [PROJECT, ONE_OFF, CONFIG_HASH].iter().all(|label| own.get(*label) == inherited.get(*label));
    Ok(only_inherits.then_some("it only runs an image that came from the project"))
}

impl Container {
    fn new(summary: ContainerSummary, labels: &Labels) -> Option<Self> {
        // A linked container is also listed as `/web/db`.
        let names = summary.names?;
        let name = names.iter().filter_map(|name| name.strip_prefix('/')).find(|name| !name.contains('/'))?;
        // Each entry is `service` or `service:condition:restart`.
        let services = |label: &String| {
            let entries = label.split(',').filter_map(|entry| entry.split(':').next());
            entries.filter(|service| !service.is_empty()).map(str::to_owned).collect()
        };
        let networks = summary.network_settings.and_then(|settings| settings.networks).unwrap_or_default();
        Some(Self {
            name: name.to_owned(),
            service: labels.get(SERVICE).cloned().unwrap_or_default(),
            is_one_off: labels.get(ONE_OFF).is_some_and(|value| value.eq_ignore_ascii_case("true")),
            needs: labels.get(DEPENDS_ON).map(services),
            config_files: labels.get(CONFIG_FILES).cloned(),
            networks: networks.into_keys().collect(),
            volumes: summary.mounts.into_iter().flatten().filter_map(|mount| mount.name).collect(),
        })
    }
}
