//! The `none` resource: a marker that orders others and deletes nothing.

use std::sync::atomic::{AtomicBool, Ordering};

use serde::Deserialize;
use winddown_core::{
    Call, DefaultTarget, Deletion, Description, Origin, Presence, Properties, PropertyError, Registry, Resource,
    ResourceError, ResourceType, async_trait,
};

use crate::Settings;

/// A marker loads nothing, so this only bounds how many a worker holds at once.
const CONCURRENCY: u32 = 1024;

pub(crate) fn register(registry: &mut Registry, _settings: &Settings) {
    registry.register(MarkerType);
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Fields {}

struct MarkerType;

impl ResourceType for MarkerType {
    fn name(&self) -> &str {
        "none"
    }

    fn describe(&self, properties: Properties, _origin: &Origin) -> Result<Description, PropertyError> {
        properties.parse::<Fields>()?;
        Ok(Description::new(properties, DefaultTarget::local(self.name(), CONCURRENCY)))
    }

    fn schema(&self) -> Option<String> {
        crate::schema::of::<Fields>()
    }

    fn build(&self, _properties: &Properties) -> Result<Box<dyn Resource>, ResourceError> {
        Ok(Box::new(Marker::default()))
    }
}

#[derive(Default)]
struct Marker {
    deleted: AtomicBool,
}

#[async_trait]
impl Resource for Marker {
    async fn probe(&self, _call: &Call) -> Result<Presence, ResourceError> {
        Ok(if self.deleted.load(Ordering::Relaxed) { Presence::Gone } else { Presence::Stopped })
    }

    async fn delete(&self, _call: &Call) -> Result<Deletion, ResourceError> {
        self.deleted.store(true, Ordering::Relaxed);
        Ok(Deletion::Done)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_marker_is_present_until_it_is_deleted() {
        let marker = MarkerType.build(&Properties::new()).unwrap();
        let call = Call::within(Duration::from_secs(1));
        assert_eq!(marker.probe(&call).await, Ok(Presence::Stopped));
        assert_eq!(marker.delete(&call).await, Ok(Deletion::Done));
        assert_eq!(marker.probe(&call).await, Ok(Presence::Gone));
    }

    #[test]
    fn a_marker_has_no_fields() {
        let error = MarkerType.describe(Properties::new().with("path", "x"), &Origin::new("/srv")).unwrap_err();
        assert!(error.is_unknown_field());
    }
}
