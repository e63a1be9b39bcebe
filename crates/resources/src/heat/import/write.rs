//! The text of an imported stack file.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU32;
use std::time::Duration;

use winddown_core::text::{format_duration, printable};

use super::order::Node;
use crate::heat::access::Source;
use crate::heat::replies::StackId;

const TARGET: &str = "heat";

pub(super) struct File<'a> {
    pub(super) source: &'a Source,
    pub(super) concurrency: NonZeroU32,
    pub(super) timeout: Duration,
    /// The root stack's ResourceGroups.
    pub(super) groups: Vec<&'a str>,
}

impl File<'_> {
    pub(super) fn text(&self, root: &Node) -> String {
        let mut lines = vec![
            format!("name: {}", quoted(&root.stack.name)),
            "targets:".to_owned(),
            format!("  {TARGET}: {{ concurrency: {} }}", self.concurrency),
            "resources:".to_owned(),
        ];
        self.write_level(&mut lines, 1, &root.stack.name, root);
        lines.join("\n") + "\n"
    }

    /// Writes a stack, as `own_name`, and beside it the children that depend on it.
    fn write_level(&self, lines: &mut Vec<String>, level: usize, own_name: &str, node: &Node) {
        let indent = "  ".repeat(level);
        let mut taken = HashSet::new();
        let names: HashMap<_, _> =
            node.children.iter().map(|child| (&child.name, unique(&child.name, &mut taken))).collect();
        let own_name = unique(own_name, &mut taken);
        let mut depends_on: HashMap<_, Vec<&str>> = HashMap::new();
        for child in &node.children {
            for dependent in &child.required_by {
                depends_on.entry(dependent).or_default().push(&names[&child.name]);
            }
        }

        lines.extend(comments(&indent, node));
        let groups = if level == 1 { self.groups_field() } else { String::new() };
        lines.push(format!("{indent}{own_name}: {{ {}{groups} }}", self.fields(&node.stack)));
        for child in &node.children {
            let name = &names[&child.name];
            let needed = [vec![own_name.as_str()], depends_on.remove(&child.name).unwrap_or_default()].concat();
            let needed = format!("depends_on: [{}]", needed.join(", "));
            if child.node.children.is_empty() {
                lines.extend(comments(&indent, &child.node));
                lines.push(format!("{indent}{name}: {{ {}, {needed} }}", self.fields(&child.node.stack)));
            } else {
                lines.extend([
                    format!("{indent}{name}:"),
                    format!("{indent}  {needed}"),
                    format!("{indent}  resources:"),
                ]);
                self.write_level(lines, level + 2, "stack", &child.node);
            }
        }
    }

    fn groups_field(&self) -> String {
        let entry = |name: &&str| format!("{}: {{ step: {} }}", quoted(name), self.concurrency);
        let entries: Vec<_> = self.groups.iter().map(entry).collect();
        if entries.is_empty() { String::new() } else { format!(", groups: {{ {} }}", entries.join(", ")) }
    }

    fn fields(&self, stack: &StackId) -> String {
        let source = self.source.field().map(|(field, value)| format!(", {field}: {}", quoted(value.trim())));
        let (name, id, timeout) = (quoted(&stack.name), quoted(&stack.id), format_duration(self.timeout));
        format!(
            "type: heat-stack, stack: {name}, id: {id}{}, target: {TARGET}, timeout: {timeout}",
            source.unwrap_or_default()
        )
    }
}

fn comments<'a>(indent: &'a str, node: &'a Node) -> impl Iterator<Item = String> + 'a {
    node.notes.iter().map(move |note| format!("{indent}# {}", printable(note)))
}

/// A quoted name for a resource, like Heat's and unlike any that is `taken`.
fn unique(name: &str, taken: &mut HashSet<String>) -> String {
    let mut name = name.replace(|character: char| !character.is_alphanumeric() && !"_.-".contains(character), "_");
    while name.trim_matches('.').is_empty() || !taken.insert(name.clone()) {
        name.push('_');
    }
    quoted(&name)
}

/// A YAML scalar in which nothing is substituted.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text.replace("${", "$${").replace("%index%", "%%index%%")).to_string()
}

#[cfg(test)]
mod tests {
    use super::super::order::Child;
    use super::*;
    use crate::heat::replies::tests::stack_id;

    fn child(name: &str, stack: &str, required_by: &[&str], children: Vec<Child>) -> Child {
        let node = Node { stack: stack_id(stack), children, notes: Vec::new() };
        Child { name: name.to_owned(), required_by: required_by.iter().map(ToString::to_string).collect(), node }
    }

    #[test]
    fn awkward_names_stay_text_and_stay_apart() {
        let children = vec![
            child("${a}", "x", &["shop"], vec![child("stack", "y", &[], vec![])]),
            child("shop", "z", &[], vec![]),
        ];
        let root = Node { stack: stack_id("shop"), children, notes: vec!["`a\nb: c` is left.".to_owned()] };
        let source = Source::Cloud("${c}".to_owned());
        let text = File {
            source: &source,
            concurrency: NonZeroU32::MIN,
            timeout: Duration::from_secs(3600),
            groups: vec!["g"],
        }
        .text(&root);
        let expected = r#"name: "shop"
targets:
  heat: { concurrency: 1 }
resources:
  # `a\nb: c` is left.
  "shop_": { type: heat-stack, stack: "shop", id: "shop-id", …, groups: { "g": { step: 1 } } }
  "__a_":
    depends_on: ["shop_"]
    resources:
      "stack_": { type: heat-stack, stack: "x", id: "x-id", … }
      "stack": { type: heat-stack, stack: "y", id: "y-id", …, depends_on: ["stack_"] }
  "shop": { type: heat-stack, stack: "z", id: "z-id", …, depends_on: ["shop_", "__a_"] }
"#;
        assert_eq!(text, expected.replace('…', r#"cloud: "$${c}", target: heat, timeout: 1h"#));
    }
}
