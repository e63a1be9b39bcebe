//! Reads a live Heat stack into a stack file: child stacks a few at a time, then the parent.

mod order;
mod write;

use std::num::NonZeroU32;
use std::time::Duration;

use winddown_core::{Call, ErrorClass, ResourceError};

use self::order::Documents;
use super::access::{Clouds, Source};
use super::api::Heat;
use super::replies::{StackId, Tree, is_name};
use super::template::Template;
use crate::Settings;

/// What to [`import`].
#[derive(Clone, Debug)]
pub struct Import {
    stack: String,
    source: Source,
    concurrency: NonZeroU32,
}

impl Import {
    /// How many stacks are in deletion at once, unless [`Import::with_concurrency`] says otherwise.
    pub const DEFAULT_CONCURRENCY: NonZeroU32 = NonZeroU32::new(4).unwrap();

    /// The stack with this name or id.
    pub fn new(stack: impl Into<String>, source: Source) -> Self {
        Self { stack: stack.into(), source, concurrency: Self::DEFAULT_CONCURRENCY }
    }

    /// Sets the limit that the file declares.
    #[must_use]
    pub fn with_concurrency(mut self, concurrency: NonZeroU32) -> Self {
        self.concurrency = concurrency;
        self
    }
}

/// Why there is no stack file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ImportError {
    /// The address or the credentials are missing or wrong.
    #[error("{0}")]
    Settings(String),
    /// The project has no such stack.
    #[error("there is no Heat stack `{0}` in this project")]
    NoSuchStack(String),
    /// Heat or Keystone could not be read.
    #[error("{0}")]
    Unreadable(ResourceError),
}

impl From<ResourceError> for ImportError {
    fn from(error: ResourceError) -> Self {
        if error.class() == ErrorClass::Refused { Self::Settings(error.to_string()) } else { Self::Unreadable(error) }
    }
}

/// The text of a stack file that deletes the stack. It changes nothing, and holds no credentials.
///
/// Every stack is named by its id too, so the file cannot delete a later stack of the same name.
pub async fn import(what: &Import, settings: &Settings) -> Result<String, ImportError> {
    let source = what.source.clone().made_explicit();
    let heat = Heat::new(Clouds::new(settings.clone()).get(&source).map_err(ImportError::Settings)?);
    // Each request has a limit of its own.
    let call = Call::within(Call::MAX_TIME);
    let missing = || ImportError::NoSuchStack(what.stack.clone());
    let name = Some(what.stack.trim()).filter(|name| is_name(name)).ok_or_else(missing)?;
    let id = heat.find(name, &call).await?.ok_or_else(missing)?;
    let stack = heat.stack(&id, &call).await?.filter(|stack| !stack.status.is_deleted()).ok_or_else(missing)?;

    let shows_order = !stack.status.is_delete() && !stack.status.is_in_progress();
    let tree = if shows_order { heat.tree(&id, &call).await?.ok_or_else(missing)? } else { Tree::default() };
    let mut root = order::arrange(&id, &tree, &documents(&heat, &id, &tree, &call).await?);
    if !shows_order {
        root.notes.push(format!("The stack is {} and does not show its order, so it goes as one.", stack.status.0));
    }
    // Heat gives a stack an hour unless it was made with another limit.
    let timeout = Duration::from_secs(stack.timeout_mins.unwrap_or(0).max(60).saturating_mul(60)).min(Call::MAX_TIME);
    let groups = tree.members(&id).iter().filter(|member| member.is_resource_group());
    let groups = groups.map(|member| member.name.as_str()).collect();
    Ok(write::File { source: &source, concurrency: what.concurrency, timeout, groups }.text(&root))
}

/// The template and environment of each stack that has child stacks.
async fn documents(heat: &Heat, root: &StackId, tree: &Tree, call: &Call) -> Result<Documents, ResourceError> {
    let mut documents = Documents::new();
    let below = tree.walk(root).into_iter().filter_map(|(_, member)| member.nested());
    for stack in std::iter::once(root.clone()).chain(below) {
        if tree.members(&stack).iter().any(|member| member.nested().is_some())
            && let Some(template) = heat.document(&stack, "template", call).await?
            && let Some(environment) = heat.document(&stack, "environment", call).await?
        {
            documents.insert(stack, (Template(template), environment));
        }
    }
    Ok(documents)
}
