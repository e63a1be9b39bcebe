//! The `heat` resources.

use winddown_core::Registry;

use crate::Settings;

pub(crate) fn register(_registry: &mut Registry, _settings: &Settings) {}
