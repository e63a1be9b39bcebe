//! A stand-in for a NameNode and a DataNode, written from the WebHDFS specification. Its `/ha` is a
//! site's local storage directory.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use axum::extract::{Path, Query, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Json, Router};
use bytes::Bytes;
use serde_json::{Value, json};

use super::Site;
use super::gate::{FILE_DELETE, Gate};

struct Server {
    top: PathBuf,
    origin: String,
    gate: Arc<Gate>,
}

/// Starts the stand-in, and makes it the site's storage under the name that Flink would use.
pub(crate) async fn serve(site: &mut Site, gate: Arc<Gate>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    site.storage = "hdfs://name-service/ha".to_owned();
    site.sandbox.configure(&format!(
        "[janitor]\nstorage_connection = 'hdfs'\n[connections.hdfs]\nendpoint = '{origin}'\nuser = 'flink&co'\n"
    ));
    let server = Arc::new(Server { top: site.sandbox.root().to_owned(), origin, gate });
    let top = async |State(server): State<Arc<Server>>| Json(json!({"FileStatus": status(&server.top, "")}));
    let routes = Router::new().route("/webhdfs/v1/", axum::routing::get(top));
    let routes = routes.route("/webhdfs/v1/{*path}", axum::routing::any(answer)).with_state(server);
    tokio::spawn(axum::serve(listener, routes).into_future());
}

async fn answer(
    State(server): State<Arc<Server>>,
    method: Method,
    Path(path): Path<String>,
    Query(query): Query<HashMap<String, String>>,
    body: Bytes,
) -> Response {
    let is_set = |name: &str| query.get(name).is_some_and(|value| value == "true");
    if query.get("user.name").is_none_or(|user| user != "flink&co") && !is_set("datanode") {
        return exception(StatusCode::FORBIDDEN, "AccessControlException");
    }
    let (local, operation) = (server.top.join(&path), query["op"].as_str());
    let datanode = format!("{}/webhdfs/v1/{path}?op={operation}&datanode=true", server.origin);
    let boolean = |value: bool| Json(json!({"boolean": value})).into_response();
    match (method.as_str(), operation) {
        ("GET", _) if !local.exists() => exception(StatusCode::NOT_FOUND, "FileNotFoundException"),
        ("GET", "GETFILESTATUS") => Json(json!({"FileStatus": status(&local, "")})).into_response(),
        ("GET", "LISTSTATUS") => {
            let children = std::fs::read_dir(local).unwrap().map(Result::unwrap);
            let statuses: Vec<_> =
                children.map(|child| status(&child.path(), child.file_name().to_str().unwrap())).collect();
            Json(json!({"FileStatuses": {"FileStatus": statuses}})).into_response()
        }
        ("GET", "OPEN") if is_set("datanode") => std::fs::read(local).unwrap().into_response(),
        ("PUT", "CREATE") if is_set("datanode") => {
            std::fs::write(local, body).map(|()| StatusCode::CREATED).unwrap().into_response()
        }
        ("GET", "OPEN") | ("PUT", "CREATE") if is_set("noredirect") => {
            Json(json!({"Location": datanode})).into_response()
        }
        ("GET", "OPEN") | ("PUT", "CREATE") => Redirect::temporary(&datanode).into_response(),
        ("PUT", "MKDIRS") => boolean(std::fs::create_dir_all(local).is_ok()),
        ("DELETE", "DELETE") if !is_set("recursive") => {
            if !server.gate.admits(FILE_DELETE).await {
                exception(StatusCode::INTERNAL_SERVER_ERROR, "RuntimeException")
            } else if !local.is_dir() {
                boolean(std::fs::remove_file(local).is_ok())
            } else if std::fs::remove_dir(local).is_ok() {
                boolean(true)
            } else {
                exception(StatusCode::FORBIDDEN, "PathIsNotEmptyDirectoryException")
            }
        }
        _ => exception(StatusCode::BAD_REQUEST, "IllegalArgumentException"),
    }
}

fn status(path: &std::path::Path, suffix: &str) -> Value {
    let metadata = path.metadata().unwrap();
    let modified = u64::try_from(metadata.modified().unwrap().duration_since(UNIX_EPOCH).unwrap().as_millis()).unwrap();
    let (kind, length) = if metadata.is_dir() { ("DIRECTORY", 0) } else { ("FILE", metadata.len()) };
    json!({"pathSuffix": suffix, "type": kind, "length": length, "modificationTime": modified, "owner": "flink", "permission": "755"})
}

fn exception(status: StatusCode, name: &str) -> Response {
    (status, Json(json!({"RemoteException": {"exception": name, "javaClassName": name, "message": name}})))
        .into_response()
}
