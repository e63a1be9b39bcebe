//! Reads a subtree, a level at a time and many nodes to a request.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, future, stream};
use zookeeper_client::{self as zk, MultiReadResult};

use super::{Tree, bounded, failure};
use crate::error::Result;
use crate::paths;
use crate::snapshot::{Znode, Znodes};

/// Paths in one request, and requests in flight: enough to hide a slow link, while other clients
/// of the ensemble wait for only a few milliseconds.
const BATCH: usize = 500;
const BATCHES_IN_FLIGHT: usize = 4;
/// Flink's largest node is a handle, of about 500 bytes.
const MAX_DATA_BYTES: usize = 64 * 1024;
const NO_AUTH: &str = "its ACL refuses us (NoAuth)";

#[derive(Clone, Copy)]
enum Ask {
    Data,
    Children,
}

impl Tree {
    /// Everything at and below `top`, by paths relative to it. Nodes that vanish meanwhile are left
    /// out. If `expected` names all of them, one round trip is enough.
    pub(crate) async fn read(&self, top: &str, expected: Vec<String>) -> Result<Znodes> {
        // A follower may lag. Requests are answered in order, so the reads need not wait for this.
        let base = self.absolute(top);
        let synced = self.client.sync(&base);
        let mut nodes = Znodes::new();
        let mut level = if expected.is_empty() { vec![String::new()] } else { expected };
        while !level.is_empty() {
            let unlisted = self.read_level(top, &level, &mut nodes).await?;
            level.clear();
            self.ask_all(Ask::Children, top, &unlisted, |parent, answer| match answer {
                MultiReadResult::Children { children } => {
                    let children = children.iter().map(|child| paths::join(parent, child));
                    level.extend(
                        children.filter(|path| !nodes.contains_key(path) && self.absolute(path) != "/zookeeper"),
                    );
                }
                MultiReadResult::Error { err: zk::Error::NoAuth } => {
                    nodes.entry(parent.to_owned()).or_default().unreadable = Some(NO_AUTH);
                }
                _ => {}
            })
            .await?;
        }
        bounded(synced).await.map_err(|cause| failure("sync", &base, &cause))?;
        if top.is_empty() && nodes.get("").is_some_and(|root| root.unreadable == Some(NO_AUTH)) {
            return Err(failure("read", &base, &zk::Error::NoAuth));
        }
        Ok(nodes)
    }

    /// Adds the nodes of `level` that exist, and returns those with children that are not in it.
    async fn read_level(&self, top: &str, level: &[String], nodes: &mut Znodes) -> Result<Vec<String>> {
        let mut unseen_children: HashMap<&str, i32> = HashMap::new();
        let mut found = Vec::new();
        self.ask_all(Ask::Data, top, level, |path, answer| {
            let node = match answer {
                MultiReadResult::Data { data, stat } => {
                    unseen_children.extend((stat.num_children > 0).then_some((path, stat.num_children)));
                    znode(data, &stat)
                }
                MultiReadResult::Error { err: zk::Error::NoAuth } => {
                    Znode { unreadable: Some(NO_AUTH), ..Znode::default() }
                }
                _ => return,
            };
            found.push(path);
            nodes.insert(path.to_owned(), node);
        })
        .await?;
        for path in found.into_iter().filter(|path| !path.is_empty()) {
            unseen_children.entry(paths::parent(path)).and_modify(|unseen| *unseen -= 1);
        }
        Ok(unseen_children.into_iter().filter(|(_, unseen)| *unseen != 0).map(|(path, _)| path.to_owned()).collect())
    }

    /// Gives `take` each path's answer. Any error but NoNode and NoAuth fails the whole read.
    async fn ask_all<'p>(
        &self,
        ask: Ask,
        top: &str,
        all: &'p [String],
        mut take: impl FnMut(&'p str, MultiReadResult),
    ) -> Result<()> {
        let requests: Vec<_> = all.chunks(BATCH).map(|batch| self.ask(ask, top, batch)).collect();
        let mut answers = stream::iter(requests).buffered(BATCHES_IN_FLIGHT).boxed();
        let mut asked = all.iter();
        while let Some(batch) =
            answers.try_next().await.map_err(|cause| failure("read", &self.absolute(top), &cause))?
        {
            for (answer, path) in batch.into_iter().zip(&mut asked) {
                match answer {
                    MultiReadResult::Error { err } if !matches!(err, zk::Error::NoNode | zk::Error::NoAuth) => {
                        return Err(failure("read", &self.absolute(&paths::join(top, path)), &err));
                    }
                    answer => take(path, answer),
                }
            }
        }
        Ok(())
    }

    async fn ask(&self, ask: Ask, top: &str, batch: &[String]) -> Result<Vec<MultiReadResult>, zk::Error> {
        let absolute: Vec<String> = batch.iter().map(|path| self.absolute(&paths::join(top, path))).collect();
        if !self.batches_reads {
            return bounded(async { Ok(future::join_all(absolute.iter().map(|path| self.ask_one(ask, path))).await) })
                .await;
        }
        let mut reader = self.client.new_multi_reader();
        for path in &absolute {
            match ask {
                Ask::Data => reader.add_get_data(path)?,
                Ask::Children => reader.add_get_children(path)?,
            }
        }
        let answers = bounded(reader.commit()).await?;
        if answers.len() != batch.len() {
            return Err(zk::Error::UnexpectedError("the reply is incomplete".to_owned()));
        }
        Ok(answers)
    }

    async fn ask_one(&self, ask: Ask, path: &str) -> MultiReadResult {
        let answer = match ask {
            Ask::Data => self.client.get_data(path).await.map(|(data, stat)| MultiReadResult::Data { data, stat }),
            Ask::Children => {
                self.client.list_children(path).await.map(|children| MultiReadResult::Children { children })
            }
        };
        answer.unwrap_or_else(|err| MultiReadResult::Error { err })
    }

    /// The `czxid` of a node, if it exists.
    pub(crate) async fn identity(&self, path: &str) -> Result<Option<i64>> {
        let path = self.absolute(path);
        let stat = bounded(self.client.check_stat(&path)).await.map_err(|cause| failure("look at", &path, &cause))?;
        Ok(stat.map(|stat| stat.czxid))
    }
}

fn znode(data: Vec<u8>, stat: &zk::Stat) -> Znode {
    let is_too_large = data.len() > MAX_DATA_BYTES;
    Znode {
        data: if is_too_large { Vec::new() } else { data },
        unreadable: is_too_large.then_some("it is far larger than any of Flink's"),
        session: stat.ephemeral_owner,
        czxid: stat.czxid,
        mzxid: stat.mzxid,
        pzxid: stat.pzxid,
        modified: stat.mtime,
        version: stat.version,
        acl_version: stat.aversion,
        growth: i64::from(stat.cversion) + i64::from(stat.num_children),
    }
}
