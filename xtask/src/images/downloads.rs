//! Packages from PyPI and conda-forge, fetched on the host and kept for the next build.

use std::path::Path;
use std::process::Command;

use super::{cache, digest, lock};
use crate::Result;
use crate::shell::{Scratch, output};

pub(super) fn add_pypi(context: &Path, packages: &[String]) -> Result {
    add(context, "pypi", packages, |destination| {
        let environment = Scratch::inside(&cache()?)?;
        output(Command::new("python3").args(["-m", "venv"]).arg(environment.path()))?;
        let pip = || Command::new(environment.path().join("bin/pip"));
        // pip runs a source package's setup even to download it.
        output(pip().args(["install", "setuptools", "wheel"]))?;
        // One at a time, so that a list may hold several versions of a package.
        packages.iter().try_for_each(|package| {
            let arguments = ["download", "--no-deps", "--no-build-isolation", package, "--dest"];
            output(pip().args(arguments).arg(destination)).map(drop)
        })
    })
}

pub(super) fn add_conda(context: &Path, packages: &[String]) -> Result {
    add(context, "conda", packages, |destination| {
        let mut create = Command::new("micromamba");
        create.args(["create", "--yes", "--override-channels", "--channel", "conda-forge"]);
        output(create.args(["--relocate-prefix", "/opt/conda", "--prefix"]).arg(destination).args(packages)).map(drop)
    })
}

fn add(context: &Path, folder: &str, packages: &[String], fetch: impl FnOnce(&Path) -> Result) -> Result {
    if packages.is_empty() {
        return Ok(());
    }
    let name = format!("{folder}-{}", digest(packages));
    let kept = cache()?.join(&name);
    let _lock = lock(&name)?;
    if !kept.exists() {
        let scratch = Scratch::inside(&cache()?)?;
        fetch(&scratch.path().join(folder))?;
        std::fs::rename(scratch.path().join(folder), &kept)?;
    }
    output(Command::new("cp").arg("-al").arg(&kept).arg(context.join(folder))).map(drop)
}
