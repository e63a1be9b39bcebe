use winddown_integration::{Finished, Sandbox, workspace_root};

use crate::stack::command;

#[tokio::test]
async fn every_example_stack_plans() {
    let sandbox = Sandbox::new();
    let entries = std::fs::read_dir(workspace_root().join("config/examples")).unwrap();
    let files: Vec<_> = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()).collect();
    assert!(files.len() >= 4, "{files:?}");
    for file in files {
        let plan = Finished::of(&mut command(&sandbox, &["plan", file.to_str().unwrap(), "--format", "json"])).await;
        assert!(plan.success().json().is_object());
    }
}
