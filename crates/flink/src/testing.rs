//! Builds snapshots for unit tests.

use crate::layout::Owner;
use crate::plan::{self, Consent};
use crate::snapshot::{Entries, Entry, EntryKind, Snapshot, Znode, Znodes};
use crate::verdict::{self, Judgement};

/// Paths in tests write `J` and `K` for these jobs, and `U` and `V` for these launches.
const PLACEHOLDERS: [(&str, &str); 5] = [
    ("{J}", "86c8a6e8e2aad3ceb2cbfa9832e34002"),
    ("{K}", "ffffffff0123abcd0000000000000000"),
    ("{U}", "11111111-1111-1111-1111-111111111111"),
    ("{V}", "22222222-2222-2222-2222-222222222222"),
    ("{BLOB}", "blob_p-b7abb7abb7abb7abb7abb7abb7abb7abb7abb7ab-03030303030303030303030303030303"),
];
pub(crate) const STATE_WRITTEN: i64 = 1_000_500;

/// A handle as Flink 1.20 writes it.
pub(crate) fn handle(uri: &str) -> Vec<u8> {
    let length = u16::try_from(uri.len()).unwrap().to_be_bytes();
    [include_bytes!("../fixtures/handle-prefix.bin"), &length[..], uri.as_bytes(), b"x"].concat()
}

fn expand(path: &str) -> String {
    PLACEHOLDERS.iter().fold(path.to_owned(), |path, (short, long)| path.replace(short, long))
}

fn abbreviate(path: &str) -> String {
    PLACEHOLDERS.iter().fold(path.to_owned(), |path, (short, long)| path.replace(long, short))
}

/// A root and the storage directory `/ha`. Parents are made as needed.
#[derive(Clone, Default)]
pub(crate) struct Tree {
    znodes: Znodes,
    entries: Entries,
}

impl Tree {
    /// The skeleton that a stopped 1.20 cluster named `c` leaves.
    pub(crate) fn skeleton() -> Self {
        Self::default()
            .node("c/jobgraphs")
            .node("c/jobs")
            .node("c/leader")
            .entry("c", Entry::of_kind(EntryKind::Directory))
    }

    /// Adds a 1.20 job with a graph, a checkpoint and a blob. `digit` tells its files apart.
    pub(crate) fn job(self, job: &str, digit: u8) -> Self {
        self.pointer(&format!("c/jobgraphs/{job}"), &format!("c/submittedJobGraph00000000000{digit}"))
            .node(&format!("c/jobgraphs/{job}/locks"))
            .pointer(
                &format!("c/jobs/{job}/checkpoints/0000000000000000007"),
                &format!("c/completedCheckpoint00000000000{digit}"),
            )
            .file(&format!("c/blob/job_{job}/{{BLOB}}"), STATE_WRITTEN)
    }

    pub(crate) fn node(self, path: &str) -> Self {
        self.data(path, b"")
    }

    pub(crate) fn data(self, path: &str, data: &[u8]) -> Self {
        self.znode(path, Znode { data: data.to_vec(), modified: STATE_WRITTEN, ..Znode::default() })
    }

    pub(crate) fn ephemeral(self, path: &str, session: i64) -> Self {
        self.znode(path, Znode { session, ..Znode::default() })
    }

    pub(crate) fn pointer(self, path: &str, file: &str) -> Self {
        self.data(path, &handle(&format!("file:/ha/{file}"))).file(file, STATE_WRITTEN)
    }

    pub(crate) fn znode(mut self, path: &str, node: Znode) -> Self {
        let path = expand(path);
        for parent in crate::paths::ancestors(&path).chain([""]) {
            self.znodes.entry(parent.to_owned()).or_default();
        }
        self.znodes.insert(path, node);
        self
    }

    pub(crate) fn file(self, path: &str, modified: i64) -> Self {
        self.entry(path, Entry { size: 1, modified: Some(modified), ..Entry::default() })
    }

    pub(crate) fn directory(self, path: &str, modified: i64) -> Self {
        self.entry(path, Entry { modified: Some(modified), ..Entry::of_kind(EntryKind::Directory) })
    }

    /// A well-formed result.
    pub(crate) fn result(self, path: &str, modified: i64) -> Self {
        self.entry(path, Entry { size: 1, modified: Some(modified), states_an_end: true, ..Entry::default() })
    }

    pub(crate) fn entry(mut self, path: &str, entry: Entry) -> Self {
        let path = expand(path);
        for parent in crate::paths::ancestors(&path) {
            self.entries.entry(parent.to_owned()).or_insert_with(|| Entry::of_kind(EntryKind::Directory));
        }
        self.entries.insert(path, entry);
        self
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        Snapshot::assemble(self.znodes.clone(), self.entries.clone(), Some("/ha".parse().unwrap()), None)
    }

    pub(crate) fn judgement(&self) -> Judgement {
        let snapshot = self.snapshot();
        Judgement::of(&snapshot.clusters["c"], &snapshot.context)
    }

    /// The znodes and the entries of `c` that a sweep would remove, sorted.
    pub(crate) fn garbage(&self, consent: Consent) -> (Vec<String>, Vec<String>) {
        let candidates = plan::candidates(&self.snapshot().clusters["c"], &self.judgement(), consent);
        let mut nodes: Vec<_> =
            candidates.iter().flat_map(|found| found.nodes()).map(|path| abbreviate(path)).collect();
        let mut entries: Vec<_> =
            candidates.iter().flat_map(|found| &found.entries).map(|path| abbreviate(path)).collect();
        nodes.sort();
        entries.sort();
        (nodes, entries)
    }
}

pub(crate) fn states_an_end(text: &str, owner: fn(u128) -> Owner) -> bool {
    verdict::states_an_end(expand(text).as_bytes(), owner(u128::from_str_radix(&expand("{J}"), 16).unwrap()))
}
