//! The `heat-group` resource: the members of a ResourceGroup beyond a given number.
//!
//! They go by updates of the stack, each of which lowers the parameter that holds the group's count.
//! Every step is worked out from what Heat shows, so an interrupted shrink just carries on.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use tokio::sync::Mutex;
use winddown_core::text::suggestion;
use winddown_core::{
    Call, Deletion, Description, ErrorClass, Origin, Pin, Presence, Properties, PropertyError, Resource, ResourceError,
    ResourceType, async_trait,
};

use super::access::Clouds;
use super::import::Import;
use super::location::{Location, Written, pinned};
use super::progress::{Activity, Progress, SHORTEST_POLL};
use super::replies::{Member, Stack, StackId, Tree};
use super::template::Template;

pub(super) const TYPE_NAME: &str = "heat-group";

/// As many as an imported stack deletes at once.
const DEFAULT_STEP: u64 = Import::DEFAULT_CONCURRENCY.get() as u64;

pub(super) struct GroupType(pub(super) Arc<Clouds>);

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Fields {
    stack: String,
    id: Option<String>,
    endpoint: Option<String>,
    connection: Option<String>,
    cloud: Option<String>,
    stall_timeout: Option<Duration>,
    group: String,
    to: u64,
    step: Option<u64>,
    parameter: Option<String>,
}

impl GroupType {
    fn read(&self, properties: &Properties) -> Result<HeatGroup, PropertyError> {
        let Fields { stack, id, endpoint, connection, cloud, stall_timeout, group, to, step, parameter } =
            properties.parse()?;
        if step == Some(0) {
            return Err(PropertyError::field("step", "a step removes at least one member"));
        }
        Ok(HeatGroup {
            location: Location::new(&self.0, Written { stack, id, endpoint, connection, cloud })?,
            goal: Goal { group, to, step: step.unwrap_or(DEFAULT_STEP), parameter },
            progress: Mutex::new(Progress::new(stall_timeout)?),
        })
    }
}

impl ResourceType for GroupType {
    fn name(&self) -> &str {
        TYPE_NAME
    }

    fn describe(&self, properties: Properties, _origin: &Origin) -> Result<Description, PropertyError> {
        let HeatGroup { location, goal, .. } = self.read(&properties)?;
        location.describe(properties, &[&goal.group])
    }

    fn schema(&self) -> Option<String> {
        crate::schema::of::<Fields>()
    }

    fn build(&self, properties: &Properties) -> Result<Box<dyn Resource>, ResourceError> {
        Ok(Box::new(self.read(properties)?))
    }
}

struct Goal {
    group: String,
    to: u64,
    step: u64,
    parameter: Option<String>,
}

/// One update of the stack.
#[derive(Debug, PartialEq)]
struct Step {
    parameter: String,
    count: u64,
    members_before: u64,
}

impl Goal {
    /// The next update, or none if the group is small enough. An error is a reason to refuse.
    fn next_step(&self, id: &StackId, stack: &Stack, template: &Template, tree: &Tree) -> Result<Option<Step>, String> {
        let members = self.members(id, tree)?;
        let parameter = self.count_parameter(template)?;
        // A hidden parameter shows as stars.
        let count = stack.parameters.get(parameter).and_then(|value| value.as_str()?.parse::<u64>().ok());
        let members_before = members.len() as u64;
        if members_before.max(count.unwrap_or(0)) <= self.to {
            return Ok(None);
        }
        if stack.parent.is_some() {
            return Err("it is nested, and its parent's next update would bring the members back".to_owned());
        }
        self.check_survivors(id, tree, members)?;
        // After a failed update the count is below the members. Raising it would make new ones.
        let count = members_before.saturating_sub(self.step).max(self.to).min(count.unwrap_or(u64::MAX));
        Ok(Some(Step { parameter: parameter.to_owned(), count, members_before }))
    }

    fn members<'a>(&self, id: &StackId, tree: &'a Tree) -> Result<&'a [Member], String> {
        let groups = || tree.members(id).iter().filter(|member| member.is_resource_group());
        let Some(group) = groups().find(|member| member.name == self.group) else {
            let hint = suggestion(&self.group, groups().map(|member| member.name.as_str()));
            return Err(format!("it has no OS::Heat::ResourceGroup of that name{hint}"));
        };
        Ok(group.nested().map_or(&[], |nested| tree.members(&nested)))
    }

    fn count_parameter<'a>(&self, template: &'a Template) -> Result<&'a str, String> {
        let parameter =
            template.count_parameter(&self.group).ok_or("the group's `count` is not a plain `get_param`")?;
        let others = template.other_readers(parameter, &self.group);
        match &self.parameter {
            Some(named) if named != parameter => Err(format!("the group's count is `{parameter}`, not `{named}`")),
            None if !others.is_empty() => Err(format!(
                "lowering `{parameter}` also changes `{}`; write `parameter: {parameter}` if that is meant",
                others.join("`, `")
            )),
            _ => Ok(parameter),
        }
    }

    /// Any update of a stack destroys its failed resources and makes them anew, and fails those that it
    /// interrupts. A child stack is updated in place, unless it was marked unhealthy.
    fn check_survivors(&self, id: &StackId, tree: &Tree, members: &[Member]) -> Result<(), String> {
        let leaving = members.iter().skip(usize::try_from(self.to).unwrap_or(usize::MAX));
        let leaving: std::collections::HashSet<_> = leaving.map(|member| member.name.as_str()).collect();
        for (path, member) in tree.walk(id) {
            let within = path.strip_prefix(&self.group).and_then(|rest| rest.strip_prefix('/')?.split('/').next());
            let stays = !within.is_some_and(|name| leaving.contains(name)) && !member.status.is_delete();
            let is_at_risk = match member.nested() {
                Some(_) => member.status.0 == "CHECK_FAILED",
                None => member.status.is_failed() || member.status.is_in_progress(),
            };
            if stays && is_at_risk {
                return Err(format!("`{path}` is {} and is to stay, but an update would replace it", member.status.0));
            }
        }
        Ok(())
    }
}

struct HeatGroup {
    location: Location,
    goal: Goal,
    progress: Mutex<Progress>,
}

impl HeatGroup {
    async fn next_step(&self, id: &StackId, stack: &Stack, call: &Call) -> Result<Option<Step>, ResourceError> {
        let heat = self.location.heat().await?;
        let (template, tree) = (heat.document(id, "template", call).await?, heat.tree(id, call).await?);
        let (Some(template), Some(tree)) = (template, tree) else {
            return Err(ResourceError::retry(format!("Heat stack `{}` changed while it was read", id.name)));
        };
        self.goal.next_step(id, stack, &Template(template), &tree).map_err(|cause| self.refusal(id, &cause))
    }

    fn refusal(&self, id: &StackId, cause: &str) -> ResourceError {
        ResourceError::refused(format!("cannot shrink `{}` of Heat stack `{}`: {cause}", self.goal.group, id.name))
    }

    /// The stack, unless it is gone and the group with it.
    async fn stack(&self, id: &StackId, call: &Call) -> Result<Option<Stack>, ResourceError> {
        match self.location.heat().await?.stack(id, call).await? {
            Some(stack) if stack.status.is_deleted() => Ok(None),
            Some(stack) if stack.status.is_delete() => Err(self.refusal(id, "its delete has begun")),
            stack => Ok(stack),
        }
    }

    /// Waits until Heat is no longer working on the stack: an update would cancel that work.
    async fn at_rest(
        &self,
        id: &StackId,
        progress: &mut Progress,
        call: &Call,
    ) -> Result<Option<Stack>, ResourceError> {
        let heat = self.location.heat().await?;
        let is_late = || call.time_left() < 4 * SHORTEST_POLL;
        loop {
            let look = async {
                let Some(stack) = self.stack(id, call).await? else { return Ok((None, false)) };
                let is_working = (stack.status.is_in_progress() || stack.status.is_failed())
                    && progress.observe(heat, (id, &stack), call).await? == Activity::Working;
                Ok::<_, ResourceError>((Some(stack), is_working))
            };
            match look.await {
                Ok((stack, false)) => return Ok(stack),
                // An outage is sat out here, where the update that may be running keeps its permit.
                Err(error) if error.class() != ErrorClass::Overloaded || is_late() => return Err(error),
                Ok(_) if is_late() => {
                    return Err(ResourceError::give_up(format!("time ran out while Heat was updating `{}`", id.name)));
                }
                _ => tokio::time::sleep(2 * SHORTEST_POLL).await,
            }
        }
    }
}

#[async_trait]
impl Resource for HeatGroup {
    async fn pin(&self, call: &Call) -> Result<Pin, ResourceError> {
        let Some(id) = self.location.resolve(call).await? else { return Ok(Pin::Absent) };
        let Some(stack) = self.stack(&id, call).await? else { return Ok(Pin::Absent) };
        // What must be refused is refused now, while nothing has been touched.
        if !stack.status.is_in_progress() {
            self.next_step(&id, &stack, call).await?;
        }
        Ok(Pin::Present(id.to_string()))
    }

    async fn server(&self, call: &Call) -> Result<Option<String>, ResourceError> {
        self.location.server(call).await
    }

    async fn probe(&self, call: &Call) -> Result<Presence, ResourceError> {
        let id = pinned(call)?;
        let Some(stack) = self.stack(&id, call).await? else {
            let successor = self.location.heat().await?.find(&id.name, call).await?.filter(|holder| *holder != id);
            return Ok(if successor.is_some() { Presence::Replaced } else { Presence::Gone });
        };
        let remains = stack.status.is_in_progress() || self.next_step(&id, &stack, call).await?.is_some();
        Ok(if remains { Presence::Stopped } else { Presence::Gone })
    }

    async fn delete(&self, call: &Call) -> Result<Deletion, ResourceError> {
        let (heat, id) = (self.location.heat().await?, pinned(call)?);
        let mut progress = self.progress.lock().await;
        let mut last: Option<Step> = None;
        while let Some(stack) = self.at_rest(&id, &mut progress, call).await? {
            let is_stalled = stack.status.is_in_progress();
            if last.is_some() && !is_stalled && stack.status.0 != "UPDATE_COMPLETE" {
                return Err(ResourceError::retry(progress.failure(&id, &stack)));
            }
            let step = match (self.next_step(&id, &stack, call).await?, last) {
                (Some(step), Some(last))
                    if !is_stalled && step.members_before >= last.members_before && step.count >= last.count =>
                {
                    return Err(self.refusal(&id, &format!("setting `{}` removed no member", step.parameter)));
                }
                (Some(step), _) => step,
                // The members are gone, but only another update ends the one that stalled.
                (None, Some(last)) if is_stalled => last,
                (None, None) if is_stalled => return Err(self.refusal(&id, "an update of it has stalled")),
                (None, _) => break,
            };
            let (group, members) = (&self.goal.group, step.members_before);
            tracing::info!(stack = %id.name, %group, members, count = step.count, "lowering a Heat group's count");
            progress.restart();
            if heat.set_parameter(&id, (&step.parameter, step.count), call).await?.is_none() {
                return Err(ResourceError::retry(format!("Heat did not find what the update of `{}` needs", id.name)));
            }
            last = Some(step);
        }
        Ok(Deletion::Done)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::heat::replies::tests::{member, stack_id};

    /// The next count on the way to 2, given the parameter's value and the members' statuses.
    fn next_count(count: &str, statuses: &[(&str, &str)], others: Value) -> Result<Option<u64>, String> {
        let mut group = member("root", "nodes", Some("group"), "UPDATE_FAILED");
        group.kind = "OS::Heat::ResourceGroup".into();
        let members = statuses.iter().map(|(name, status)| member("group", name, None, status));
        let tree = Tree::new(members.chain([group]).collect());
        let stack = Stack::deserialize(json!({ "stack_status": "CREATE_COMPLETE", "parameters": { "n": count } }));
        let nodes = json!({ "properties": { "count": { "get_param": "n" } } });
        let template = Template(json!({ "resources": { "nodes": nodes, "others": others } }));
        let goal = Goal { group: "nodes".into(), to: 2, step: 2, parameter: None };
        Ok(goal.next_step(&stack_id("root"), &stack.unwrap(), &template, &tree)?.map(|step| step.count))
    }

    fn healthy(names: &[&'static str]) -> Vec<(&'static str, &'static str)> {
        names.iter().map(|name| (*name, "CREATE_COMPLETE")).collect()
    }

    #[test]
    fn the_count_goes_down_a_step_at_a_time_and_never_up() {
        let next = |count, size| next_count(count, &healthy(&["0", "1", "2", "3", "4", "5"][..size]), Value::Null);
        assert_eq!([next("6", 6), next("3", 3), next("******", 5)], [Ok(Some(4)), Ok(Some(2)), Ok(Some(3))]);
        assert_eq!([next("2", 2), next("1", 1)], [Ok(None), Ok(None)]);
        assert_eq!(next("3", 6), Ok(Some(3)));
    }

    #[test]
    fn a_failed_member_may_leave_but_a_failed_survivor_stops_the_shrink() {
        let with_failed = |name| [healthy(&["0", "9"]), vec![(name, "CHECK_FAILED")]].concat();
        assert_eq!(next_count("3", &with_failed("10"), Value::Null), Ok(Some(2)));
        assert!(next_count("3", &with_failed("2"), Value::Null).unwrap_err().starts_with("`nodes/2` is CHECK_FAILED"));
    }

    #[test]
    fn a_survivor_that_is_unhealthy_or_busy_stops_the_shrink() {
        let goal = Goal { group: "nodes".into(), to: 1, step: 1, parameter: None };
        let is_safe = |nested, status| {
            let tree = Tree::new(vec![member("root", "db", nested, status)]);
            goal.check_survivors(&stack_id("root"), &tree, &[]).is_ok()
        };
        assert!(!is_safe(Some("child"), "CHECK_FAILED") && !is_safe(None, "UPDATE_IN_PROGRESS"));
        assert!(is_safe(Some("child"), "UPDATE_FAILED") && is_safe(Some("child"), "UPDATE_IN_PROGRESS"));
    }

    #[test]
    fn a_count_that_something_else_reads_needs_naming() {
        let error = next_count("3", &healthy(&["0", "1", "2"]), json!({ "size": { "get_param": "n" } })).unwrap_err();
        assert_eq!(error, "lowering `n` also changes `others`; write `parameter: n` if that is meant");
    }
}
