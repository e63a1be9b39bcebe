//! Who has to carry a database driver.

use std::process::Command;

use winddown_integration::{binary, workspace_root};
use xtask::shell::{output, succeeds};

use crate::{AGENT, STACK};

const DRIVERS: [&str; 3] = ["rusqlite", "tokio-postgres", "zookeeper-client"];

/// The drivers that cargo compiles for someone who asks for just this package.
fn compiled_drivers(package: &str, options: &[&str]) -> Vec<&'static str> {
    let mut tree = Command::new(env!("CARGO"));
    tree.args(["tree", "--offline", "--edges", "no-dev", "--prefix", "none", "--package", package]).args(options);
    let tree = output(tree.current_dir(workspace_root())).unwrap();
    DRIVERS.into_iter().filter(|driver| tree.lines().any(|line| line.split(' ').next() == Some(driver))).collect()
}

#[test]
fn the_ladder_and_the_agent_compile_no_database_driver() {
    assert_eq!(compiled_drivers(STACK, &[]), DRIVERS);
    assert_eq!(compiled_drivers(AGENT, &[]), [""; 0]);
    assert_eq!(compiled_drivers("winddown", &["--no-default-features", "--features", "process"]), [""; 0]);
}

#[test]
fn the_agent_links_no_database_driver() {
    let mentions = |program, name| succeeds(Command::new("grep").args(["-qF", name]).arg(binary(program)));
    for driver in DRIVERS {
        assert_eq!((mentions(STACK, driver), mentions(AGENT, driver)), (true, false), "{driver}");
    }
}
