//! The settings of one cloud, under the names that OpenStack's own clients use.

use std::collections::BTreeMap;

use winddown_core::text::suggestion;

use super::{Source, clouds_file};
use crate::Settings;

const KEYS: [&str; 28] = [
    "application_credential_id",
    "application_credential_name",
    "application_credential_secret",
    "auth_type",
    "auth_url",
    "cacert",
    "cert",
    "cloud",
    "default_domain",
    "domain_id",
    "domain_name",
    "endpoint",
    "interface",
    "key",
    "orchestration_endpoint_override",
    "orchestration_interface",
    "orchestration_region_name",
    "password",
    "project_domain_id",
    "project_domain_name",
    "project_id",
    "project_name",
    "region_name",
    "token",
    "user_domain_id",
    "user_domain_name",
    "user_id",
    "username",
];

/// Other names that are still in use, and the key that each stands for.
const ALIASES: [(&str, &str); 6] = [
    ("auth_token", "token"),
    ("default_domain_id", "default_domain"),
    ("endpoint_type", "interface"),
    ("profile", "cloud"),
    ("tenant_id", "project_id"),
    ("tenant_name", "project_name"),
];

/// The environment.
#[derive(Default)]
pub(super) struct Variables(pub(super) BTreeMap<String, String>);

impl Variables {
    pub(super) fn of_process() -> Self {
        let pairs =
            std::env::vars_os().map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self(pairs.flatten().collect())
    }

    pub(super) fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn options(&self) -> Options {
        let mut options = Options::default();
        for (name, value) in &self.0 {
            if let Some(key) = name.strip_prefix("OS_") {
                options.set(&key.to_ascii_lowercase(), value);
            }
        }
        options
    }
}

/// Some of its values are secrets, so it has no `Debug`.
#[derive(Clone, Default, Eq, Hash, PartialEq)]
pub(super) struct Options(BTreeMap<&'static str, String>);

impl Options {
    pub(super) fn of(source: &Source, settings: &Settings, variables: &Variables) -> Result<Self, String> {
        let mut options = Self::default();
        match source {
            Source::Endpoint(url) => options.set("endpoint", url),
            Source::Cloud(name) => options = Self::of_cloud(name, variables)?,
            Source::Connection(name) => {
                for (key, value) in settings.connection::<BTreeMap<String, String>>(name)? {
                    if !Self::knows(&key) {
                        return Err(format!("connection `{name}`: unknown field `{key}`{}", suggestion(&key, KEYS)));
                    }
                    options.set(&key, &value);
                }
                if let Some(cloud) = options.get("cloud") {
                    options = clouds_file::read(cloud, variables)?.overlaid(options);
                }
            }
            Source::Environment => match variables.get("OS_CLOUD") {
                Some(name) => options = Self::of_cloud(&name, variables)?,
                None if variables.get("OS_AUTH_URL").or(variables.get("OS_AUTH_TYPE")).is_some() => {
                    options = variables.options();
                }
                None => {
                    return Err("no Heat is named: give an endpoint, a connection or a cloud, \
                                or set OS_CLOUD or OS_AUTH_URL"
                        .to_owned());
                }
            },
        }
        Ok(options)
    }

    /// The variables speak of the cloud that `OS_CLOUD` names, so no other cloud gets their password.
    fn of_cloud(name: &str, variables: &Variables) -> Result<Self, String> {
        let cloud = clouds_file::read(name, variables)?;
        if variables.get("OS_CLOUD").as_deref() != Some(name) {
            return Ok(cloud);
        }
        let only = |key| Self(variables.options().0.into_iter().filter(|(name, _)| *name == key).collect());
        Ok(only("password").overlaid(cloud).overlaid(only("region_name")))
    }

    pub(super) fn knows(key: &str) -> bool {
        KEYS.contains(&key) || ALIASES.iter().any(|(alias, _)| *alias == key)
    }

    /// Ignores an unknown key and an empty value. A key wins over its alias.
    pub(super) fn set(&mut self, key: &str, value: &str) {
        let is_secret = matches!(key, "password" | "application_credential_secret");
        let value = if is_secret { value.trim_end_matches(['\r', '\n']) } else { value.trim() };
        if value.is_empty() {
            return;
        }
        if let Some(known) = KEYS.iter().find(|known| **known == key) {
            self.0.insert(known, value.to_owned());
        } else if let Some((_, known)) = ALIASES.iter().find(|(alias, _)| *alias == key) {
            self.0.entry(known).or_insert_with(|| value.to_owned());
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// The address of a Heat that is used without Keystone.
    pub(super) fn heat_endpoint(&self) -> Option<&str> {
        self.get("orchestration_endpoint_override").or(self.get("endpoint"))
    }

    pub(super) fn overlaid(mut self, above: Self) -> Self {
        self.0.extend(above.0);
        self
    }
}

#[cfg(test)]
mod tests {
    use winddown_core::Properties;

    use super::*;

    fn variables(pairs: &[(&str, &str)]) -> Variables {
        Variables(pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect())
    }

    fn options(source: Source, pairs: &[(&str, &str)]) -> Options {
        Options::of(&source, &Settings::new(), &variables(pairs)).unwrap()
    }

    #[test]
    fn an_openrc_saved_with_crlf_gives_clean_values() {
        let pairs = [("OS_AUTH_URL", "http://k.test\r"), ("OS_TENANT_NAME", "shop \r"), ("OS_PASSWORD", " a b \r")];
        let options = options(Source::Environment, &pairs);
        let values = ["auth_url", "project_name", "password"].map(|key| options.get(key));
        assert_eq!(values, [Some("http://k.test"), Some("shop"), Some(" a b ")]);
    }

    #[test]
    fn an_endpoint_gets_none_of_the_environments_credentials() {
        let pairs = [("OS_AUTH_URL", "http://k.test"), ("OS_PASSWORD", "x")];
        let options = options(Source::Endpoint("http://h.test/v1/p".into()), &pairs);
        assert_eq!(options.0.keys().collect::<Vec<_>>(), [&"endpoint"]);
    }

    #[test]
    fn os_password_goes_only_to_the_cloud_that_os_cloud_names() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("clouds.yaml");
        std::fs::write(&file, "clouds: {a: {region_name: north}, b: {region_name: north}}").unwrap();
        let file = ("OS_CLIENT_CONFIG_FILE", file.to_str().unwrap());
        let pairs = [file, ("OS_CLOUD", "a"), ("OS_PASSWORD", "x"), ("OS_REGION_NAME", "south")];
        let (named, other) = (options(Source::Environment, &pairs), options(Source::Cloud("b".into()), &pairs));
        assert_eq!([named.get("password"), named.get("region_name")], [Some("x"), Some("south")]);
        assert_eq!([other.get("password"), other.get("region_name")], [None, Some("north")]);
    }

    #[test]
    fn a_misspelt_field_of_a_connection_is_named() {
        let settings = Settings::new().with_connection("prod", Properties::new().with("region_nam", "south"));
        let error = Options::of(&Source::Connection("prod".into()), &settings, &Variables::default()).err();
        assert_eq!(error.unwrap(), "connection `prod`: unknown field `region_nam`; did you mean `region_name`?");
    }
}
