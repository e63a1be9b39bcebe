//! A stack that is made again under the same name survives the teardown of the old one.

use serde_json::json;
use winddown_integration::{Running, Sandbox};

use crate::server::{Project, Stack};
use crate::support::{STACK, delete, file, no_op, shared, template};

async fn make_again(project: &Project, old: &Stack) -> Stack {
    project.start_delete(old).await;
    assert_eq!(project.outcome(old).await, "DELETE_COMPLETE");
    let is_taken =
        || async { project.request(reqwest::Method::GET, &format!("/{}", old.name)).send().await.unwrap().status() };
    winddown_integration::eventually("the name to be free", || async { is_taken().await == 404 }).await;
    project.create_from(json!({ "stack_name": old.name, "template": template(json!({ "server": no_op() })) })).await
}

#[tokio::test]
async fn a_stack_made_again_while_its_teardown_runs_survives() {
    let (heat, sandbox) = (shared().await, Sandbox::new());
    let (project, hold) = (heat.project(), heat.hold().await);
    let (front, old) = tokio::join!(project.create(json!({ "slow": hold.resource() })), project.create(json!({})));
    let mut resources = json!({ "front": heat.resource(&front), "back": heat.resource(&old) });
    resources["front"]["depends_on"] = "back".into();
    let mut running = delete(&sandbox, &file(resources));
    heat.wait_for_deletes(&front, 1).await;

    let successor = make_again(&project, &old).await;
    hold.release().await;

    running.wait().await.success();
    assert_eq!(project.status(&successor).await, "CREATE_COMPLETE");
}

#[tokio::test]
async fn a_stack_made_again_while_its_teardown_is_queued_or_after_its_import_survives() {
    let (heat, sandbox) = (shared().await, Sandbox::new());
    let project = heat.project();
    let old = project.create(json!({})).await;
    sandbox.configure(&format!("store = 'sqlite://{}'", sandbox.path("store.db").display()));
    sandbox.write("queued.json", file(json!({ "stack": heat.resource(&old) })));
    sandbox.run(STACK, &["delete", "queued.json", "--yes", "--detach"]).await.success();
    let imported = heat.import(&sandbox, &old).await;

    let successor = make_again(&project, &old).await;
    let _worker: Running = sandbox.spawn(STACK, &["worker", "--allow", "heat-stack"]);
    sandbox.run(STACK, &["wait", "teardown"]).await.success();
    delete(&sandbox, &imported).wait().await.success();

    assert_eq!(project.status(&successor).await, "CREATE_COMPLETE");
}
