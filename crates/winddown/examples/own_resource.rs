//! A resource type of one's own: rooms, which are deleted by taking them off a list.

use std::sync::{Arc, Mutex, PoisonError};

use winddown::engine::{Engine, Options, PlanBuilder, ResourceSpec};
use winddown::*;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Room {
    name: String,
    #[serde(skip)]
    open: Arc<Mutex<Vec<&'static str>>>,
}

#[async_trait]
impl Resource for Room {
    async fn probe(&self, _: &Call) -> Result<Presence, ResourceError> {
        let is_open = self.open.lock().unwrap_or_else(PoisonError::into_inner).contains(&self.name.as_str());
        Ok(if is_open { Presence::Stopped } else { Presence::Gone })
    }

    async fn delete(&self, _: &Call) -> Result<Deletion, ResourceError> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner).retain(|name| *name != self.name);
        Ok(Deletion::Done)
    }
}

struct Rooms(Arc<Mutex<Vec<&'static str>>>);

impl ResourceType for Rooms {
    fn name(&self) -> &str {
        "room"
    }

    fn describe(&self, properties: Properties, _: &Origin) -> Result<Description, PropertyError> {
        properties.parse::<Room>().map(|_| Description::new(properties, DefaultTarget::local("room", 4)))
    }

    fn build(&self, properties: &Properties) -> Result<Box<dyn Resource>, ResourceError> {
        Ok(Box::new(Room { open: self.0.clone(), ..properties.parse()? }))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (mut registry, directory) = (Registry::new(), tempfile::tempdir()?);
    registry.register(Rooms(Arc::new(Mutex::new(vec!["attic", "hall"]))));
    let mut plan = PlanBuilder::new("house", &registry, "here");
    let mut room = |name| plan.resource(ResourceSpec::new(name, "room", Properties::new().with("name", name)));
    let (attic, hall) = (room("attic")?, room("hall")?);
    plan.depends_on(attic, hall);

    let store = store::open(&format!("sqlite://{}/store.db", directory.path().display())).await?;
    let report = Engine::new(store, registry.clone(), Options::new("here")).run(&plan.build()?).await?;
    assert_eq!((report.is_success(), report.counts.gone, report.counts.already_absent), (true, 2, 0));
    Ok(())
}
