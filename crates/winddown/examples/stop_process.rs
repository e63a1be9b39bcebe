//! Stops a process through a ladder.

use std::time::Duration;

use winddown::ladder::{Ladder, climb};
use winddown::process::{Process, Tree};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut child = std::process::Command::new("sleep").arg("600").spawn()?;
    let process = Process::find(child.id())?.ok_or("it has already ended")?;

    let ladder: Ladder = "TERM/10s/KILL".parse()?;
    climb(&ladder, &mut Tree::new().with_main(process)?, Duration::from_secs(25)).await.into_result()?;
    assert!(!child.wait()?.success());
    Ok(())
}
