//! `cargo xtask standalone`: what a build of the whole workspace hides, because there every package has
//! the features that any other asks for.

use xtask::Result;
use xtask::shell::{root, run};

use crate::cargo::cargo_alone;

pub(crate) fn check() -> Result {
    for program in ["winddown-agent", "winddown-janitor", "winddown-stack"] {
        run(cargo_alone("check").args(["--locked", "--package", program]))?;
    }
    let manifest = std::fs::read_to_string(root().join("crates/winddown/Cargo.toml"))?;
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
