//! `cargo xtask dist`: one Debian package for each role.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Result;
use crate::shell::{Scratch, output, root};

/// What differs between the packages. Each is named for its program.
struct Role {
    program: &'static str,
    summary: &'static str,
    description: &'static str,
    recommends: &'static str,
    unit: Option<&'static str>,
    has_shims: bool,
    /// What goes from `config/` to the package's own directory in `/usr/share`.
    shared: &'static [&'static str],
}

const ROLES: [Role; 3] = [
    Role {
        program: "winddown-agent",
        summary: "stop services through an escalating ladder",
        description: "Wraps OCF resource agents, so that a slow stop escalates and no node is fenced.",
        recommends: "resource-agents",
        unit: None,
        has_shims: true,
        shared: &["config.toml", "profiles"],
    },
    Role {
        program: "winddown-stack",
        summary: "delete a graph of resources in order",
        description: "Tears a stack down durably and without a stampede, alone or as one of a fleet.",
        recommends: "ca-certificates",
        unit: Some("winddown-worker.service"),
        has_shims: false,
        shared: &["config.toml", "examples", "prometheus"],
    },
    Role {
        program: "winddown-janitor",
        summary: "remove what Flink leaves in ZooKeeper and storage",
        description: "Removes the znodes and files of finished jobs, and keeps what can be recovered.",
        recommends: "ca-certificates",
        unit: Some("winddown-janitor.service"),
        has_shims: false,
        shared: &["config.toml", "prometheus"],
    },
];

/// Whether a package is worth the time that making it small takes.
#[derive(Clone, Copy)]
pub enum Compression {
    /// For a release.
    Xz,
    /// For a test.
    None,
}

/// Packages the programs in `programs`, and returns the files that it wrote to `destination`.
pub fn build(programs: &Path, destination: &Path, compression: Compression) -> Result<Vec<PathBuf>> {
    let architecture = output(Command::new("dpkg").arg("--print-architecture"))?.trim().to_owned();
    let package = |role: &Role| {
        let tree = Scratch::inside(destination)?;
        add_program(tree.path(), role, &programs.join(role.program))?;
        add_data(tree.path(), role)?;
        add_control(tree.path(), role, &architecture)?;
        // Whatever the builder's umask was.
        output(Command::new("chmod").args(["-R", "u=rwX,go=rX,a-s"]).arg(tree.path()))?;
        let file = destination.join(format!("{}_{}_{architecture}.deb", role.program, env!("CARGO_PKG_VERSION")));
        let method = match compression {
            Compression::Xz => "-Zxz",
            Compression::None => "-Znone",
        };
        output(Command::new("dpkg-deb").args(["--root-owner-group", method, "--build"]).args([tree.path(), &file]))?;
        Ok(file)
    };
    ROLES.iter().map(package).collect()
}

/// The program, and what it writes about itself.
fn add_program(tree: &Path, role: &Role, binary: &Path) -> Result {
    let name = role.program;
    copy(binary, &tree.join("usr/bin").join(name))?;
    let manual = tree.join("usr/share/man/man1");
    output(Command::new(binary).arg("man").arg(&manual))?;
    output(Command::new("gzip").args(["--best", "--no-name", "--recursive"]).arg(&manual))?;
    for (shell, path) in [
        ("bash", format!("usr/share/bash-completion/completions/{name}")),
        ("fish", format!("usr/share/fish/vendor_completions.d/{name}.fish")),
        ("zsh", format!("usr/share/zsh/vendor-completions/_{name}")),
    ] {
        write(&tree.join(path), &output(Command::new(binary).args(["completions", shell]))?)?;
    }
    Ok(())
}

fn add_data(tree: &Path, role: &Role) -> Result {
    let config = root().join("config");
    for name in role.shared {
        copy(&config.join(name), &tree.join("usr/share").join(role.program).join(name))?;
    }
    if let Some(unit) = role.unit {
        copy(&config.join("systemd").join(unit), &tree.join("lib/systemd/system").join(unit))?;
    }
    let documents = tree.join("usr/share/doc").join(role.program);
    copy(&root().join("docs"), &documents.join("docs"))?;
    let choice = "You may use Winddown under /usr/share/common-licenses/Apache-2.0 or, at your option, under this:";
    write(&documents.join("copyright"), &format!("{choice}\n\n{}", fs::read_to_string(root().join("LICENSE-MIT"))?))
}

fn add_control(tree: &Path, role: &Role, architecture: &str) -> Result {
    let Role { program, summary, description, recommends, .. } = role;
    let last_word = |text: String| text.split_whitespace().last().unwrap_or_default().to_owned();
    // A program may use any symbol of the C library that it was built against.
    let libc = last_word(output(Command::new("getconf").arg("GNU_LIBC_VERSION"))?);
    let usage = output(Command::new("du").args(["-sk", "."]).current_dir(tree))?;
    let size = usage.split_whitespace().next().unwrap_or_default();
    let version = env!("CARGO_PKG_VERSION");
    let control = format!(
        "Package: {program}\nVersion: {version}\nArchitecture: {architecture}\n\
         Maintainer: The Winddown contributors <root@localhost>\nInstalled-Size: {size}\n\
         Depends: libc6 (>= {libc}), libgcc-s1\nRecommends: {recommends}\nSection: admin\nPriority: optional\n\
         Description: {summary}\n {description}\n"
    );
    write(&tree.join("DEBIAN/control"), &control)?;
    if role.has_shims {
        fs::create_dir_all(tree.join("etc/winddown/profiles"))?;
        write(&tree.join("DEBIAN/triggers"), "interest-noawait /usr/lib/ocf/resource.d/heartbeat\n")?;
    }

    let unit = role.unit.unwrap_or_default();
    let head = format!("#!/bin/sh\nset -e\nprogram={program}\nunit={unit}\nhas_shims={}\n\n", role.has_shims);
    for (name, body) in [
        ("postinst", include_str!("postinst.sh")),
        ("prerm", include_str!("prerm.sh")),
        ("postrm", include_str!("postrm.sh")),
    ] {
        let script = tree.join("DEBIAN").join(name);
        write(&script, &format!("{head}{body}"))?;
        fs::set_permissions(script, Permissions::from_mode(0o755))?;
    }
    Ok(())
}

fn make_parent(path: &Path) -> Result {
    Ok(path.parent().map_or(Ok(()), fs::create_dir_all)?)
}

fn write(path: &Path, text: &str) -> Result {
    make_parent(path)?;
    Ok(fs::write(path, text)?)
}

fn copy(source: &Path, destination: &Path) -> Result {
    make_parent(destination)?;
    output(Command::new("cp").arg("-RL").args([source, destination])).map(drop)
}
