//! Lists a subtree with pipelined requests, and deletes it in multis.

use futures::future;
use winddown_store::zookeeper::{MAX_MULTI_BYTES, OPERATION_BYTES};
use zookeeper_client::{Client, Error};

const IN_FLIGHT: usize = 500;

pub(super) struct Node {
    pub(super) path: String,
    pub(super) is_ephemeral: bool,
    version: i32,
}

/// `top` and all below it, parents first. A node that vanishes meanwhile is left out.
pub(super) async fn list(client: &Client, top: &str) -> Result<Vec<Node>, Error> {
    let (mut nodes, mut pending) = (Vec::new(), vec![top.to_owned()]);
    while !pending.is_empty() {
        let batch = pending.split_off(pending.len().saturating_sub(IN_FLIGHT));
        let requests: Vec<_> = batch.iter().map(|path| client.get_children(path)).collect();
        for (answer, path) in future::join_all(requests).await.into_iter().zip(batch) {
            let (children, stat) = match answer {
                Err(Error::NoNode) => continue,
                answer => answer?,
            };
            pending.extend(children.iter().map(|child| format!("{path}/{child}")));
            nodes.push(Node { path, is_ephemeral: stat.ephemeral_owner != 0, version: stat.version });
        }
    }
    Ok(nodes)
}

/// Runs of `nodes` that each fit one multi, the deepest first.
pub(super) fn batches<'a>(client: &Client, nodes: &'a [Node]) -> std::slice::RChunks<'a, Node> {
    let longest = nodes.iter().map(|node| node.path.len()).max().unwrap_or(0);
    nodes.rchunks((MAX_MULTI_BYTES / (client.path().len() + longest + OPERATION_BYTES)).max(1))
}

pub(super) async fn delete(client: &Client, batch: &[Node]) -> Result<(), Error> {
    let mut multi = client.new_multi_writer();
    for node in batch.iter().rev() {
        multi.add_delete(&node.path, Some(node.version))?;
    }
    Ok(multi.commit().await.map(drop)?)
}
