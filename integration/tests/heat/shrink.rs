//! The `heat-group` resource.

use serde_json::{Value, json};
use winddown_integration::Sandbox;

use crate::server::{Heat, Stack};
use crate::support::{STACK, delete, file, finish, group_of, no_op, peak, shared};

fn shrink(heat: &Heat, stack: &Stack, group: &str, to: u32, step: u32) -> String {
    let mut resource = json!({ "type": "heat-group", "group": group, "to": to, "step": step });
    (resource["endpoint"], resource["stack"]) = (heat.endpoint.clone().into(), stack.name.clone().into());
    file(json!({ "surplus": resource }))
}

/// The name and physical id of each member, in order.
async fn members(heat: &Heat, stack: &Stack) -> Vec<(u32, Value)> {
    let listing = heat.project().get(stack, "/resources?nested_depth=1").await;
    let member = |resource: &Value| {
        Some((resource["resource_name"].as_str()?.parse().ok()?, resource["physical_resource_id"].clone()))
    };
    let mut members: Vec<_> = listing["resources"].as_array().unwrap().iter().filter_map(member).collect();
    members.sort_by_key(|(index, _)| *index);
    members
}

#[tokio::test]
async fn a_group_is_shrunk_from_forty_to_five_in_steps() {
    let (heat, sandbox) = (shared().await, Sandbox::new());
    let stack = heat.project().create_from(group_of(40, no_op())).await;
    let before = members(heat, &stack).await;
    let import = ["import", "heat", &stack.name, "--endpoint", &heat.endpoint, "--concurrency", "12"];
    sandbox.write("stack.yaml", sandbox.run(STACK, &import).await.success().stdout);

    finish(&mut sandbox.spawn(STACK, &["shrink", "stack.yaml", "nodes", "--to", "5", "--yes"])).await.success();

    assert_eq!(members(heat, &stack).await, before[..5]);
    let shown = heat.project().get(&stack, "").await["stack"].take();
    assert_eq!([&shown["stack_status"], &shown["parameters"]["size"]], ["UPDATE_COMPLETE", "5"]);
    assert!(peak(&heat.delete_events(&stack).await) <= 12);

    delete(&sandbox, &shrink(heat, &stack, "nodes", 7, 12)).wait().await.success();
    assert_eq!(heat.requests("PATCH", &stack).await, 3, "a group that is small enough is left alone");
}

#[tokio::test]
async fn a_shrink_that_could_do_harm_or_nothing_is_refused() {
    let (heat, sandbox) = (shared().await, Sandbox::new());
    let stack = heat.project().create_from(group_of(1, no_op())).await;
    let mark =
        heat.project().request(reqwest::Method::PATCH, &format!("/{}/{}/resources/network", stack.name, stack.id));
    mark.json(&json!({ "mark_unhealthy": true })).send().await.unwrap().error_for_status().unwrap();

    for (group, cause) in [("node", "did you mean `nodes`?"), ("nodes", "`network` is CHECK_FAILED and is to stay")] {
        let finished = delete(&sandbox, &shrink(heat, &stack, group, 0, 1)).wait().await.exits(2);
        assert!(finished.stderr.contains(cause), "{finished}");
    }
    assert_eq!(heat.project().status(&stack).await, "CREATE_COMPLETE");
}
