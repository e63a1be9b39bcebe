//! ACLs, as a backup keeps them.

use futures::future;
use serde::{Deserialize, Serialize};
use zookeeper_client::{self as zk, Permission};

use super::{Tree, bounded, failure};
use crate::error::Result;

/// ZooKeeper has no batched read of ACLs, so requests are only pipelined.
const IN_FLIGHT: usize = 500;

const LETTERS: [(char, Permission); 5] = [
    ('c', Permission::CREATE),
    ('d', Permission::DELETE),
    ('r', Permission::READ),
    ('w', Permission::WRITE),
    ('a', Permission::ADMIN),
];

#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub(crate) struct AclEntry {
    scheme: String,
    id: String,
    /// As zkCli writes them: some of `cdrwa`.
    permissions: String,
}

impl AclEntry {
    /// ZooKeeper hides a digest from a reader that may not administer the node.
    pub(crate) fn is_masked(&self) -> bool {
        self.scheme == "digest" && self.id.ends_with(":x")
    }

    fn of(acl: &zk::Acl) -> Self {
        let granted = LETTERS.iter().filter(|(_, permission)| acl.permission().has(*permission));
        Self {
            scheme: acl.scheme().to_owned(),
            id: acl.id().to_owned(),
            permissions: granted.map(|(letter, _)| letter).collect(),
        }
    }

    pub(super) fn to_acl(&self) -> zk::Acl {
        let granted = LETTERS.iter().filter(|(letter, _)| self.permissions.contains(*letter));
        let permission = granted.fold(Permission::NONE, |all, (_, permission)| all | *permission);
        zk::Acl::new(permission, zk::AuthId::new(&self.scheme, &self.id))
    }
}

impl Tree {
    /// The ACL of each node, or `None` for one that does not exist or cannot be read.
    pub(crate) async fn acls(&self, nodes: &[String]) -> Result<Vec<Option<Vec<AclEntry>>>> {
        let mut acls = Vec::with_capacity(nodes.len());
        for batch in nodes.chunks(IN_FLIGHT) {
            let requests: Vec<_> = batch.iter().map(|path| self.acl(path)).collect();
            let answers = bounded(future::try_join_all(requests)).await;
            acls.extend(answers.map_err(|cause| failure("read the ACLs under", &self.absolute(""), &cause))?);
        }
        Ok(acls)
    }

    async fn acl(&self, path: &str) -> Result<Option<Vec<AclEntry>>, zk::Error> {
        match self.client.get_acl(&self.absolute(path)).await {
            Ok((acl, _)) => Ok(Some(acl.iter().map(AclEntry::of).collect())),
            Err(zk::Error::NoNode | zk::Error::NoAuth) => Ok(None),
            Err(cause) => Err(cause),
        }
    }
}
