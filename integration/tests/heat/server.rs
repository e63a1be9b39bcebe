//! A real Heat in a container, driven through its API. The benchmarks use this too.

use std::time::Duration;

use reqwest::{Client, Method, RequestBuilder, redirect};
use serde_json::{Value, json};
use winddown_integration::{Container, ContainerBuilder, unique_name};

/// A client that several tests' runtimes can share, because it keeps no connection.
pub(crate) fn client() -> Client {
    Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .redirect(redirect::Policy::none())
        .pool_max_idle_per_host(0)
        .build()
        .unwrap()
}

pub(crate) struct Heat {
    pub(crate) container: Container,
    /// Where a Heat without authentication keeps its stacks.
    pub(crate) endpoint: String,
}

pub(crate) struct Stack {
    pub(crate) name: String,
    pub(crate) id: String,
}

/// One project's stacks.
pub(crate) struct Project {
    pub(crate) endpoint: String,
    pub(crate) token: Option<String>,
}

impl Heat {
    /// `mode` is `open` or `keystone`.
    pub(crate) fn container(mode: &str) -> ContainerBuilder {
        Container::of("openstack").command(&["sh", "/opt/openstack/serve.sh", mode]).port(8004)
    }

    pub(crate) async fn start(container: ContainerBuilder) -> Self {
        let container = container.start().await;
        let root = format!("http://127.0.0.1:{}", container.port(8004));
        container.wait_until("Heat answers", || async { client().get(&root).send().await.is_ok() }).await;
        Self { container, endpoint: format!("{root}/v1/admin") }
    }

    pub(crate) fn project(&self) -> Project {
        Project { endpoint: self.endpoint.clone(), token: None }
    }
}

impl Project {
    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = client().request(method, format!("{}/stacks{path}", self.endpoint));
        self.token.iter().fold(request, |request, token| request.header("x-auth-token", token))
    }

    pub(crate) async fn get(&self, stack: &Stack, rest: &str) -> Value {
        let reply = self.request(Method::GET, &format!("/{}/{}{rest}", stack.name, stack.id)).send().await.unwrap();
        reply.error_for_status().unwrap().json().await.unwrap()
    }

    /// Creates a stack of these resources, and waits for it.
    pub(crate) async fn create(&self, resources: Value) -> Stack {
        let template = json!({ "heat_template_version": "2018-08-31", "resources": resources });
        self.create_from(json!({ "stack_name": unique_name("s"), "template": template })).await
    }

    /// Creates a stack from the body of a request, and waits for it.
    pub(crate) async fn create_from(&self, body: Value) -> Stack {
        let reply = self.request(Method::POST, "").json(&body).send().await.unwrap().text().await.unwrap();
        let created: Value = serde_json::from_str(&reply).unwrap_or_default();
        let id = created["stack"]["id"].as_str().unwrap_or_else(|| panic!("Heat made no stack: {reply}"));
        let stack = Stack { name: body["stack_name"].as_str().unwrap().to_owned(), id: id.to_owned() };
        assert_eq!(self.outcome(&stack).await, "CREATE_COMPLETE");
        stack
    }

    /// Asks Heat itself to delete the stack.
    pub(crate) async fn start_delete(&self, stack: &Stack) {
        let reply = self.request(Method::DELETE, &format!("/{}/{}", stack.name, stack.id)).send().await.unwrap();
        assert_eq!(reply.status(), 204);
    }

    pub(crate) async fn status(&self, stack: &Stack) -> String {
        self.get(stack, "?resolve_outputs=false").await["stack"]["stack_status"].as_str().unwrap().to_owned()
    }

    /// The status in which the running action ends.
    pub(crate) async fn outcome(&self, stack: &Stack) -> String {
        for _ in 0..900 {
            // Each look costs Heat about as much as a resource does.
            tokio::time::sleep(Duration::from_secs(1)).await;
            let status = self.status(stack).await;
            if !status.ends_with("_IN_PROGRESS") {
                return status;
            }
        }
        panic!("the stack {} is still in progress", stack.name)
    }
}
