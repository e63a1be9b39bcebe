//! Text with `${parameter}` and `%index%` in it.

use std::collections::BTreeMap;
use std::rc::Rc;

use winddown_core::text::suggestion;

use crate::limits::MAX_TEXT_BYTES;

/// Text whose parameters are filled in, and whose indexes are not yet.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Text {
    literal: Rc<str>,
    /// Where in the literal the index of which group goes; the outermost group is 0.
    indexes: Option<Rc<[(usize, usize)]>>,
}

/// What a text may refer to.
#[derive(Clone, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Scope {
    /// `None` is a parameter that is declared and has no value.
    pub parameters: Rc<BTreeMap<String, Option<Text>>>,
    /// How many groups enclose the text.
    pub groups: usize,
}

impl Text {
    pub(crate) fn literal(text: impl Into<Rc<str>>) -> Self {
        Self { literal: text.into(), indexes: None }
    }

    /// `on_use` is told each parameter that the text names. The error is a message for a person.
    pub(crate) fn parse(written: &Rc<str>, scope: &Scope, mut on_use: impl FnMut(&str)) -> Result<Self, String> {
        let (mut literal, mut indexes) = (String::new(), Vec::new());
        let mut rest = &**written;
        if !rest.contains(['$', '%']) {
            return Self::literal(written.clone()).within_limit();
        }
        while let Some(at) = rest.find(['$', '%']).filter(|_| literal.len() + indexes.len() <= MAX_TEXT_BYTES) {
            literal.push_str(&rest[..at]);
            rest = &rest[at..];
            if let Some(after) = rest.strip_prefix("$${") {
                literal.push_str("${");
                rest = after;
            } else if let Some(after) = rest.strip_prefix("%%index%%") {
                literal.push_str("%index%");
                rest = after;
            } else if let Some(after) = rest.strip_prefix("%index%") {
                let group =
                    scope.groups.checked_sub(1).ok_or("`%index%` is outside any group; `%%index%%` is the literal")?;
                indexes.push((literal.len(), group));
                rest = after;
            } else if let Some(after) = rest.strip_prefix("${") {
                let (name, after) = after.split_once('}').ok_or("`${` has no closing `}`; `$${` is the literal")?;
                let value = scope.value_of(name)?;
                on_use(name);
                indexes.extend(value.indexes().iter().map(|(at, group)| (literal.len() + at, *group)));
                literal.push_str(&value.literal);
                rest = after;
            } else {
                literal.push_str(&rest[..1]);
                rest = &rest[1..];
            }
        }
        literal.push_str(rest);
        Self { literal: literal.into(), indexes: (!indexes.is_empty()).then(|| indexes.into()) }.within_limit()
    }

    fn within_limit(self) -> Result<Self, String> {
        if self.bytes() > MAX_TEXT_BYTES {
            Err(format!("a value may be at most {} MiB", MAX_TEXT_BYTES >> 20))
        } else {
            Ok(self)
        }
    }

    fn indexes(&self) -> &[(usize, usize)] {
        self.indexes.as_deref().unwrap_or_default()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.literal.len() + self.indexes().len()
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.indexes.is_none() && self.literal.trim().is_empty()
    }

    /// The text, if it is the same for every member of a group.
    pub(crate) fn fixed(&self) -> Option<&Rc<str>> {
        self.indexes.is_none().then_some(&self.literal)
    }

    /// The text for the member with these indexes, the outermost group's first.
    pub(crate) fn render(&self, members: &[u64]) -> String {
        let (mut text, mut copied) = (String::with_capacity(self.literal.len()), 0);
        for &(at, group) in self.indexes() {
            text.push_str(&self.literal[copied..at]);
            text.extend(members.get(group).map(u64::to_string));
            copied = at;
        }
        text + &self.literal[copied..]
    }
}

impl Scope {
    fn value_of(&self, name: &str) -> Result<&Text, String> {
        match self.parameters.get(name) {
            Some(Some(value)) if value.is_blank() => Err(format!("the parameter `{name}` is empty")),
            Some(Some(value)) => Ok(value),
            Some(None) => {
                Err(format!("the parameter `{name}` is not set; give it a default, or pass --param {name}=VALUE"))
            }
            None => {
                let mut hint = suggestion(name, self.parameters.keys().map(String::as_str));
                if hint.is_empty() {
                    hint = "; declare it under `parameters`, or write `$${` for a literal".into();
                }
                Err(format!("the parameter `{name}` is not set{hint}"))
            }
        }
    }
}
