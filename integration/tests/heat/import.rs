//! `import heat`.

use serde_json::json;
use winddown_integration::{Sandbox, unique_name};

use crate::server::Stack;
use crate::support::{STACK, delete, no_op, shared, template};

#[tokio::test]
async fn children_go_in_heats_order_and_only_where_heat_would_delete_them_first() {
    let (heat, sandbox) = (shared().await, Sandbox::new());
    let project = heat.project();
    let root = template(json!({
        "app": { "type": "child.yaml", "depends_on": "db" },
        "db": { "type": "child.yaml" },
        "kept": { "type": "child.yaml", "deletion_policy": "Retain" },
        "web": { "type": "child.yaml" },
        "pool": { "type": "OS::Heat::None", "depends_on": "web" },
    }));
    let files = json!({ "child.yaml": template(json!({ "server": no_op() })).to_string() });
    let stack = project.create_from(json!({ "stack_name": unique_name("s"), "template": root, "files": files })).await;
    let kept = project.get(&stack, "/resources/kept").await["resource"]["links"][2]["href"].take();
    let (name, id) = kept.as_str().unwrap().split_once("/stacks/").unwrap().1.split_once('/').unwrap();

    let imported = heat.import(&sandbox, &stack).await;
    assert!(imported.contains("# `web` is left to its parent's delete: `pool` depends on it"), "{imported}");
    assert_eq!(delete(&sandbox, &imported).wait().await.success().json()["counts"]["gone"], 3);

    let events = heat.delete_events(&stack).await;
    let role = |name: &str| name.split('-').nth(1).unwrap_or("root").to_owned();
    let order: Vec<_> = events.iter().map(|event| role(&event.stack)).collect();
    assert_eq!(order, ["app", "app", "db", "db", "root", "web", "web", "root"]);
    assert_eq!(project.status(&Stack { name: name.to_owned(), id: id.to_owned() }).await, "CREATE_COMPLETE");
}

#[tokio::test]
async fn an_unknown_stack_is_bad_input_and_prints_no_file() {
    let endpoint = &shared().await.endpoint;
    let finished = Sandbox::new().run(STACK, &["import", "heat", "nothing", "--endpoint", endpoint]).await.exits(2);
    assert!(finished.stdout.is_empty() && finished.stderr.contains("no Heat stack `nothing`"), "{finished}");
}
