//! Filling `${name}` in a profile from a resource's parameters.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Profile;
use crate::instance::Instance;

/// Values that name each other in a circle end here.
const DEEPEST: usize = 6;
/// So much of a service's configuration is searched for a directive.
const LONGEST_FILE: u64 = 16 << 20;

/// One way to come by a value that no parameter gives.
#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a text, or a table with `file` and perhaps `directive`")]
pub(super) enum Candidate {
    Text(String),
    /// The first argument of `directive` in the file or, with none, the file's path if it exists.
    File {
        file: String,
        directive: Option<String>,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Values<'a> {
    pub(crate) instance: &'a Instance,
    pub(crate) profile: Option<&'a Profile>,
}

impl Values<'_> {
    /// `None` if some name has no value. What is filled in is never read as a template again.
    pub(crate) fn fill(self, template: &str) -> Option<String> {
        self.fill_at(template, 0)
    }

    /// A relative path would mean something else to us than to the service, so it gives `None`.
    pub(crate) fn path(self, template: &str) -> Option<PathBuf> {
        self.fill(template).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    fn fill_at(self, template: &str, depth: usize) -> Option<String> {
        let mut parts = template.split("${");
        let mut filled = parts.next()?.to_owned();
        for part in parts {
            let (name, rest) = part.split_once('}').filter(|_| depth < DEEPEST)?;
            filled.extend([self.value(name, depth + 1)?.as_str(), rest]);
        }
        Some(filled)
    }

    fn value(self, name: &str, depth: usize) -> Option<String> {
        let given = match name {
            "OCF_RESOURCE_INSTANCE" => Some(self.instance.name.clone()),
            _ if name.starts_with("HA_") => std::env::var(name).ok().filter(|value| !value.is_empty()),
            _ => self.instance.parameter(name).map(str::to_owned),
        };
        given.or_else(|| {
            self.profile?.values.get(name)?.iter().find_map(|candidate| match candidate {
                Candidate::Text(template) => self.fill_at(template, depth),
                Candidate::File { file, directive } => {
                    let path = self.fill_at(file, depth).filter(|path| Path::new(path).is_file())?;
                    directive.as_ref().map_or(Some(path.clone()), |directive| argument_of(directive, &path))
                }
            })
        })
    }
}

/// Reads the `name argument;` of nginx and the `Name argument` of Apache alike.
fn argument_of(directive: &str, path: &str) -> Option<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path).ok()?.take(LONGEST_FILE).read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let mut statements = text.lines().filter_map(|line| line.split('#').next()).flat_map(|line| line.split(';'));
    statements.find_map(|statement| {
        let (_, rest) = statement
            .trim()
            .split_once(char::is_whitespace)
            .filter(|(name, _)| name.eq_ignore_ascii_case(directive))?;
        let rest = rest.trim_start();
        let argument = match rest.strip_prefix(['"', '\'']) {
            Some(quoted) => quoted.split(['"', '\'']).next(),
            None => rest.split_whitespace().next(),
        };
        argument.map(str::to_owned)
    })
}
