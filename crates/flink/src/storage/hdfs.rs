//! A storage directory in HDFS, reached through WebHDFS.

use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use opendal::services::Webhdfs;
use opendal::{ErrorKind, Metadata, Operator};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use winddown_core::async_trait;

use super::{Storage, failure};
use crate::error::{Error, Result};
use crate::location::{Location, Scheme};
use crate::snapshot::{Entries, Entry, EntryKind, Ownership};
use crate::{layout, paths};

/// The client has no deadline of its own. This one is long enough for a large jar.
const CALL_TIMEOUT: Duration = Duration::from_secs(300);

/// How to reach HDFS.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct HdfsOptions {
    /// The URL of WebHDFS or HttpFS, such as `http://namenode:9870`. An `hdfs://` directory needs it.
    endpoint: Option<String>,
    /// The user to act as, where HDFS has simple authentication.
    user: Option<String>,
    /// A delegation token, where HDFS has Kerberos.
    delegation_token: Option<String>,
}

pub(super) struct Hdfs {
    /// Rooted at `/`, because the client would create any other root that does not exist.
    operator: Operator,
    prefix: String,
    token: Option<String>,
}

impl Hdfs {
    pub(super) fn open(location: &Location, options: &HdfsOptions) -> Result<Self> {
        let endpoint = match (&options.endpoint, location.scheme) {
            (Some(endpoint), _) => endpoint.clone(),
            (None, Scheme::WebHdfs { secure: true }) => format!("https://{}", location.authority),
            (None, Scheme::WebHdfs { secure: false }) => format!("http://{}", location.authority),
            (None, _) => {
                return Err(Error::Input(format!(
                    "{location} is reached through WebHDFS: write it as webhdfs://NAMENODE:9870/{}, or name a \
                     connection that has an `endpoint`",
                    location.path
                )));
            }
        };
        if endpoint.is_empty() {
            return Err(Error::Input("the WebHDFS endpoint is empty".to_owned()));
        }
        // The client puts both into its queries as they are.
        let quoted = |text: &String| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let token = options.delegation_token.as_ref().map(quoted).filter(|token| !token.is_empty());
        let builder = Webhdfs::default()
            .endpoint(&endpoint)
            .user_name(&options.user.as_ref().map(quoted).unwrap_or_default())
            .delegation(token.as_deref().unwrap_or_default())
            // LISTSTATUS_BATCH is missing from older Hadoop and from many gateways.
            .disable_list_batch();
        opendal::install_default();
        let operator =
            Operator::new(builder).map_err(|cause| Error::Input(format!("cannot use {location}: {cause}")))?;
        Ok(Self { operator, prefix: location.path.clone(), token })
    }

    fn file(&self, path: &str) -> String {
        paths::join(&self.prefix, path)
    }

    fn directory(&self, path: &str) -> String {
        self.file(path) + "/"
    }

    /// Bounds a call. `None` means that the path does not exist.
    async fn call<T>(
        &self,
        action: &str,
        path: &str,
        call: impl Future<Output = opendal::Result<T>>,
    ) -> Result<Option<T>> {
        match tokio::time::timeout(CALL_TIMEOUT, call).await {
            Ok(Ok(value)) => Ok(Some(value)),
            Ok(Err(cause)) if cause.kind() == ErrorKind::NotFound => Ok(None),
            // The client's errors quote the request's URL.
            Ok(Err(cause)) => Err(failure(
                action,
                path,
                self.token.iter().fold(cause.to_string(), |text, token| text.replace(token, "***")),
            )),
            Err(_) => Err(failure(action, path, "WebHDFS did not answer in time")),
        }
    }

    /// A directory's children, or `None` if it does not exist.
    async fn children(&self, directory: &str) -> Result<Option<Entries>> {
        let listed = self.call("list", directory, self.operator.list(&self.directory(directory))).await?;
        let Some(listed) = listed.filter(|listed| !listed.is_empty()) else { return Ok(None) };
        let children = listed.iter().filter_map(|child| {
            let path = paths::below(&self.prefix, child.path().trim_matches('/'))?;
            (path != directory).then(|| (path.to_owned(), entry(child.metadata())))
        });
        Ok(Some(children.collect()))
    }
}

#[async_trait]
impl Storage for Hdfs {
    async fn list(&self, directory: &str) -> Result<Entries> {
        let mut entries = Entries::new();
        let mut pending = vec![directory.to_owned()];
        while let Some(directory) = pending.pop() {
            let Some(children) = self.children(&directory).await? else { continue };
            let deeper =
                children.iter().filter(|(path, child)| child.is_directory() && !layout::is_checkpoint_data(path));
            pending.extend(deeper.map(|(path, _)| path.clone()));
            entries.insert(directory, Entry::of_kind(EntryKind::Directory));
            entries.extend(children);
        }
        Ok(entries)
    }

    async fn stat(&self, path: &str) -> Result<Option<Entry>> {
        Ok(self.call("look at", path, self.operator.stat(&self.file(path))).await?.as_ref().map(entry))
    }

    async fn open(&self, path: &str) -> Result<Option<BoxStream<'static, Result<Bytes>>>> {
        let contents = self.call("read", path, self.operator.read(&self.file(path))).await?;
        Ok(contents.map(|contents| stream::iter([Ok(contents.to_bytes())]).boxed()))
    }

    async fn create(&self, path: &str, contents: Bytes, _ownership: Option<Ownership>) -> Result<()> {
        // The client cannot ask for `overwrite=false`. Flink never reuses these names, so a look will do.
        if self.stat(path).await?.is_some() {
            return Err(failure("write", path, "it exists"));
        }
        self.touch(path, contents).await
    }

    async fn touch(&self, path: &str, contents: Bytes) -> Result<()> {
        let written = self.call("write", path, self.operator.write(&self.file(path), contents)).await?;
        written.map(drop).ok_or_else(|| failure("write", path, "not found"))
    }

    async fn create_directory(&self, path: &str, _ownership: Option<Ownership>) -> Result<bool> {
        let is_missing = self.children(path).await?.is_none();
        self.call("make", path, self.operator.create_dir(&self.directory(path))).await.map(|_| is_missing)
    }

    async fn remove_file(&self, path: &str) -> Result<()> {
        self.call("remove", path, self.operator.delete(&self.file(path))).await.map(drop)
    }

    async fn remove_directory(&self, path: &str) -> Result<bool> {
        if self.children(path).await?.is_some_and(|children| !children.is_empty()) {
            return Ok(false);
        }
        // The client sends `recursive=false`, so the NameNode refuses one that has filled since.
        self.call("remove", path, self.operator.delete(&self.directory(path))).await.map(|_| true)
    }
}

fn entry(metadata: &Metadata) -> Entry {
    if metadata.is_dir() {
        return Entry::of_kind(EntryKind::Directory);
    }
    let modified = metadata.last_modified().map(|time| time.into_inner().as_millisecond());
    Entry { size: metadata.content_length(), modified, ..Entry::default() }
}
