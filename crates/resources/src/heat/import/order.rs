//! Which child stacks can be deleted ahead of their parent without doing what Heat would not.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use crate::heat::replies::{Member, StackId, Tree};
use crate::heat::template::{Template, has_delete_hook};

/// Bounds the recursion, whatever the links say. Heat's default limit is 5.
const DEEPEST: usize = 16;

/// The template and environment of stacks.
pub(super) type Documents = HashMap<StackId, (Template, Value)>;

/// A stack, and the children that go before it.
pub(super) struct Node {
    pub(super) stack: StackId,
    pub(super) children: Vec<Child>,
    /// Sentences for the reader, on what is left to this stack's own delete.
    pub(super) notes: Vec<String>,
}

pub(super) struct Child {
    pub(super) name: String,
    /// The siblings that go before it. All of them are children too.
    pub(super) required_by: Vec<String>,
    pub(super) node: Node,
}

pub(super) fn arrange(stack: &StackId, tree: &Tree, documents: &Documents) -> Node {
    arrange_at(0, stack, tree, documents)
}

fn arrange_at(depth: usize, stack: &StackId, tree: &Tree, documents: &Documents) -> Node {
    let mut node = Node { stack: stack.clone(), children: Vec::new(), notes: Vec::new() };
    let Some((template, environment)) = documents.get(stack).filter(|_| depth < DEEPEST) else { return node };
    let members = tree.members(stack);
    // Heat lists dependents by the current template, which a delete empties and a failed update outruns.
    if members.iter().any(|member| !template.has(&member.name) || member.status.is_in_progress()) {
        node.notes
            .push("This stack is part of the way through a change that hides its order, so it goes as one.".into());
        return node;
    }
    let left = left_to_parent(members, template, environment);
    for member in members {
        let Some(nested) = member.nested() else { continue };
        match left.get(member.name.as_str()) {
            Some(cause) => node.notes.push(format!("`{}` is left to its parent's delete: {cause}.", member.name)),
            None => node.children.push(Child {
                name: member.name.clone(),
                required_by: member.required_by.iter().cloned().collect(),
                node: arrange_at(depth + 1, &nested, tree, documents),
            }),
        }
    }
    node
}

/// The resources that only their stack's own delete may remove, each with the cause.
fn left_to_parent<'a>(members: &'a [Member], template: &Template, environment: &Value) -> BTreeMap<&'a str, String> {
    let mut requires: HashMap<&str, Vec<&str>> = HashMap::new();
    for member in members {
        for dependent in &member.required_by {
            requires.entry(dependent).or_default().push(&member.name);
        }
    }
    let mut left = BTreeMap::new();
    let mut free = std::collections::HashSet::new();
    for member in members.iter().filter(|member| member.nested().is_some()) {
        if template.may_retain(&member.name) {
            left.insert(member.name.as_str(), "it is, or may be, retained".to_owned());
        } else if has_delete_hook(environment, &member.name) {
            left.insert(&member.name, "it may have a delete hook".to_owned());
        } else {
            free.insert(member.name.as_str());
        }
    }
    let mut holders: Vec<&str> = requires.keys().copied().filter(|name| !free.contains(name)).collect();
    holders.sort_unstable();
    while let Some(holder) = holders.pop() {
        for held in requires.get(holder).into_iter().flatten() {
            if free.remove(held) {
                left.insert(held, format!("`{holder}` depends on it and cannot be deleted first"));
                holders.push(held);
            }
        }
    }
    left
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::heat::replies::tests::{member, stack_id};

    /// Arranges resources given as (name, whether it is a stack, its dependents).
    fn arranged(resources: &[(&str, bool, &[&str])], template: Value) -> Node {
        let members = resources.iter().map(|(name, is_stack, dependents)| {
            let mut member = member("root", name, is_stack.then_some(name), "CREATE_COMPLETE");
            member.required_by = dependents.iter().map(ToString::to_string).collect();
            member
        });
        let documents = [(stack_id("root"), (Template(json!({ "resources": template })), Value::Null))].into();
        arrange(&stack_id("root"), &Tree::new(members.collect()), &documents)
    }

    #[test]
    fn whatever_a_resource_that_stays_needs_stays_too() {
        let resources: [(_, _, &[_]); 7] = [
            ("pool", false, &[]),
            ("web", true, &["pool"]),
            ("net", true, &["web", "app"]),
            ("app", true, &[]),
            ("db", true, &["app"]),
            ("kept", true, &[]),
            ("disk", true, &["kept"]),
        ];
        let mut template: Value = resources.iter().map(|(name, ..)| (*name, json!({}))).collect();
        template["kept"]["deletion_policy"] = "Retain".into();
        let root = arranged(&resources, template);
        assert_eq!(root.children.iter().map(|child| &child.name).collect::<Vec<_>>(), ["db", "app"]);
        assert_eq!(
            root.notes[0],
            "`net` is left to its parent's delete: `web` depends on it and cannot be deleted first."
        );
        assert_eq!(root.notes.len(), 4);
    }

    #[test]
    fn a_resource_that_the_template_has_dropped_hides_the_order() {
        let root = arranged(&[("db", true, &[]), ("dropped", false, &[])], json!({ "db": {} }));
        assert_eq!((root.children.len(), root.notes.len()), (0, 1));
    }
}
