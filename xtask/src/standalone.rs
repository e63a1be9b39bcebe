//! `cargo xtask standalone`: what a build of the whole workspace hides, because there every package has
//! the features that any other asks for.

use xtask::Result;
use xtask::shell::{Scratch, root, run};

use crate::cargo::cargo_alone;

pub(crate) fn check() -> Result {
    for program in ["winddown-agent", "winddown-janitor", "winddown-stack"] {
        run(cargo_alone("check").args(["--locked", "--package", program]))?;
    }
    let manifest = std::fs::read_to_string(root().join("crates/winddown/Cargo.toml"))?;
    run_outside_crate()?;
    [""].into_iter().chain(features(&manifest)).try_for_each(|feature| {
        eprintln!("checking the library with the features [{feature}]");
        run(cargo_alone("check").args([
            "--locked",
            "--package",
            "winddown",
            "--no-default-features",
            "--features",
            feature,
        ]))
    })
}

/// Stops a process from a crate of another workspace, and sees what that has compiled.
fn run_outside_crate() -> Result {
    let outside = Scratch::inside(&std::env::temp_dir())?;
    let library = root().join("crates/winddown");
    let manifest = format!(
        "[package]\nname = 'outside'\nedition = '2024'\n[[bin]]\nname = 'outside'\npath = {:?}\n[dependencies]\n\
         tokio = {{ version = '1', features = ['macros', 'rt'] }}\n\
         winddown = {{ path = {library:?}, default-features = false, features = ['process'] }}\n",
        library.join("examples/stop_process.rs")
    );
    std::fs::write(outside.path().join("Cargo.toml"), manifest)?;
    run(cargo_alone("run").current_dir(outside.path()))?;
    let locked = std::fs::read_to_string(outside.path().join("Cargo.lock"))?;
    let driver = ["rusqlite", "tokio-postgres", "zookeeper-client"].into_iter().find(|name| locked.contains(name));
    driver.map_or(Ok(()), |name| Err(format!("the ladder brings {name} with it").into()))
}

fn features(manifest: &str) -> impl Iterator<Item = &str> {
    let table = manifest.lines().skip_while(|line| *line != "[features]").skip(1);
    let entries = table.take_while(|line| !line.starts_with('[')).filter(|line| !line.starts_with('#'));
    entries.filter_map(|line| Some(line.split_once(" = ")?.0))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_features_table_is_read() {
        let manifest = "a = 1\n[features]\nb = [\n  \"c\",\n]\n\n# d = []\ne-f = []\n[lints]\ng = true";
        assert_eq!(super::features(manifest).collect::<Vec<_>>(), ["b", "e-f"]);
    }
}
