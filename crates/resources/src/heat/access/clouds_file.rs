//! `clouds.yaml`, with `secure.yaml` above it and a profile of `clouds-public.yaml` below.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use winddown_core::text::suggestion;

use super::options::{Options, Variables};

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    #[serde(alias = "public-clouds")]
    clouds: BTreeMap<String, Options>,
}

pub(super) fn read(name: &str, variables: &Variables) -> Result<Options, String> {
    let Some(path) = find("clouds", variables.get("OS_CLIENT_CONFIG_FILE"), variables) else {
        return Err(format!(
            "cloud `{name}`: there is no clouds.yaml here, in ~/.config/openstack or in /etc/openstack"
        ));
    };
    let mut clouds = parse(&path)?.clouds;
    let Some(mut cloud) = clouds.remove(name) else {
        let hint = suggestion(name, clouds.keys().map(String::as_str));
        return Err(format!("{} has no cloud `{name}`{hint}", path.display()));
    };
    let entry = |path: Option<PathBuf>, name: &str| -> Result<Options, String> {
        let file = path.as_deref().map(parse).transpose()?;
        Ok(file.and_then(|mut file| file.clouds.remove(name)).unwrap_or_default())
    };
    cloud = cloud.overlaid(entry(find("secure", variables.get("OS_CLIENT_SECURE_FILE"), variables), name)?);
    if let Some(profile) = cloud.get("cloud") {
        cloud = entry(find("clouds-public", None, variables), profile)?.overlaid(cloud);
    }
    Ok(cloud)
}

/// A `chosen` file that is missing is not passed over: another file's cloud may have the same name.
fn find(stem: &str, chosen: Option<String>, variables: &Variables) -> Option<PathBuf> {
    let below = |variable, rest| variables.get(variable).map(|directory| Path::new(&directory).join(rest));
    let directories = [
        Some(".".into()),
        below("XDG_CONFIG_HOME", "openstack"),
        below("HOME", ".config/openstack"),
        Some("/etc/xdg/openstack".into()),
        Some("/etc/openstack".into()),
    ];
    let files = |directory: PathBuf| ["yaml", "yml", "json"].map(|suffix| directory.join(format!("{stem}.{suffix}")));
    chosen.map(PathBuf::from).or_else(|| directories.into_iter().flatten().flat_map(files).find(|path| path.exists()))
}

fn parse(path: &Path) -> Result<File, String> {
    let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let file: Result<Option<File>, _> = serde_saphyr::from_str(&text);
    // The parser's own message quotes the file, passwords and all.
    file.map(Option::unwrap_or_default).map_err(|error| {
        let line = error.location().map(|location| format!(":{}", location.line())).unwrap_or_default();
        format!("{}{line}: this is not valid YAML, or not a mapping of clouds", path.display())
    })
}

impl<'de> Deserialize<'de> for Options {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entry)
    }
}

/// Reads known keys as text, so that a password such as `0123` stays as it is, and skips the others.
struct Entry;

impl<'de> Visitor<'de> for Entry {
    type Value = Options;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a cloud's settings")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Options, A::Error> {
        let (mut options, mut auth) = (Options::default(), None);
        while let Some(key) = map.next_key::<String>()? {
            let key = key.replace('-', "_");
            if key == "auth" {
                auth = map.next_value()?;
            } else if Options::knows(&key) {
                options.set(&key, &map.next_value::<Option<String>>()?.unwrap_or_default());
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(options.overlaid(auth.unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_from(files: &[(&str, &str)], name: &str) -> Result<Options, String> {
        let home = tempfile::tempdir().unwrap();
        let directory = home.path().join(".config/openstack");
        std::fs::create_dir_all(&directory).unwrap();
        for (file, text) in files {
            std::fs::write(directory.join(file), text).unwrap();
        }
        read(name, &Variables([("HOME".to_owned(), home.path().display().to_string())].into()))
    }

    #[test]
    fn the_three_files_are_merged_and_scalars_stay_text() {
        let clouds = "\u{feff}clouds:\r\n  prod:\r\n    profile: acme\r\n    regions: [a, {name: b}]\r\n    \
                      auth:\r\n      username: no\r\n      project-id: 1e3\r\n      password:\r\n";
        let secure = "clouds: {prod: {auth: {password: 0123}}}";
        let public = "public-clouds: {acme: {auth: {auth_url: 'https://k.test', username: other}}}";
        let files = [("clouds.yaml", clouds), ("secure.yml", secure), ("clouds-public.yaml", public)];
        let options = read_from(&files, "prod").unwrap();
        let values = ["auth_url", "username", "project_id", "password"].map(|key| options.get(key).unwrap());
        assert_eq!(values, ["https://k.test", "no", "1e3", "0123"]);
    }

    #[test]
    fn a_broken_file_is_named_by_line_and_not_quoted() {
        let error = read_from(&[("clouds.yaml", "clouds:\n  prod:\n    auth: hunter2\n")], "prod").err().unwrap();
        assert!(error.contains("clouds.yaml:3") && !error.contains("hunter2"), "{error}");
    }

    #[test]
    fn a_near_cloud_is_suggested() {
        let error = read_from(&[("clouds.yaml", "clouds: {staging: {}}")], "stagin").err().unwrap();
        assert!(error.ends_with("has no cloud `stagin`; did you mean `staging`?"), "{error}");
    }
}
