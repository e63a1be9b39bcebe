//! Three ZooKeeper servers, each with SASL, a plain port and a TLS port.

use std::time::Duration;

use futures::future::join_all;
use tokio::sync::{OnceCell, RwLock};
use winddown_integration::{Container, ZooKeeper, eventually_some, unique_name};
use zookeeper_client::Client;

use super::certificates::CERTIFICATES;
use super::{PASSWORD, network};

pub(crate) const PLAIN: u16 = ZooKeeper::PORT;
pub(crate) const TLS: u16 = 2281;

/// The limits are in ticks of 200 ms, and long enough that a busy machine causes no election.
const SETTINGS: &str = "
dataDir=/var/lib/ensemble
forceSync=no
initLimit=300
syncLimit=150
quorumListenOnAllIPs=true
authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider
serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory
secureClientPort=2281
ssl.keyStore.location=/etc/server.pem
ssl.trustStore.location=/etc/authority.pem
ssl.clientAuth=want
ssl.hostnameVerification=false
";

pub(crate) struct Ensemble {
    pub(crate) servers: Vec<ZooKeeper>,
}

impl Ensemble {
    /// A test that disturbs it takes the lock for writing.
    pub(crate) async fn shared() -> &'static RwLock<Self> {
        static SHARED: OnceCell<RwLock<Ensemble>> = OnceCell::const_new();
        SHARED.get_or_init(|| async { RwLock::new(Self::start().await) }).await
    }

    async fn start() -> Self {
        let prefix = unique_name("winddown-zk-");
        let peers: String = (1..=3).map(|id| format!("server.{id}={prefix}-{id}:2888:3888\n")).collect();
        let users = format!(
            "Server {{ org.apache.zookeeper.server.auth.DigestLoginModule required user_ops=\"{PASSWORD}\"; }};"
        );
        // Java would remember for 10 s that a peer which had not started yet has no address.
        let flags =
            "-XX:TieredStopAtLevel=1 -Dsun.net.inetaddr.negative.ttl=0 -Djava.security.auth.login.config=/etc/jaas";
        let start = async |id: u8| {
            let container = Container::of("services")
                .network(network().await)
                .name(&format!("{prefix}-{id}"))
                .env("JVMFLAGS", flags)
                .file("/var/lib/ensemble/myid", id.to_string())
                .file("/etc/jaas", users.clone())
                .file("/etc/server.pem", CERTIFICATES.server.clone())
                .file("/etc/authority.pem", CERTIFICATES.authority.clone());
            ZooKeeper::start_with(container.port(TLS), &[SETTINGS, &peers]).await
        };
        Self { servers: join_all([start(1), start(2), start(3)]).await }
    }

    pub(crate) fn addresses(&self, port: u16) -> Vec<String> {
        self.servers.iter().map(|server| format!("127.0.0.1:{}", server.container().port(port))).collect()
    }

    pub(crate) fn inner_addresses(&self) -> Vec<String> {
        self.servers.iter().map(|server| format!("{}:{PLAIN}", server.container().name())).collect()
    }

    pub(crate) async fn leader(&self) -> &ZooKeeper {
        eventually_some("a leader", || async {
            let answers = join_all(self.servers.iter().map(|server| server.ask("srvr"))).await;
            let leads = |answer: &Option<String>| answer.as_ref().is_some_and(|text| text.contains("Mode: leader"));
            answers.iter().position(leads).map(|index| &self.servers[index])
        })
        .await
    }

    /// A client of the leader, which is never behind, logged in as the stores' user.
    pub(crate) async fn owner(&self) -> Client {
        let connector = Client::connector().with_session_timeout(Duration::from_secs(60));
        let connector = connector.with_auth("digest", format!("ops:{PASSWORD}").as_bytes());
        connector.connect(&self.leader().await.address()).await.unwrap()
    }
}

/// Every znode from `root` down, parents first, with its data.
pub(crate) async fn tree(client: &Client, root: &str) -> Vec<(String, Vec<u8>)> {
    let (mut found, mut unvisited) = (Vec::new(), vec![root.to_owned()]);
    while let Some(path) = unvisited.pop() {
        // A live worker's znodes come and go.
        if let (Ok((data, _)), Ok(children)) = tokio::join!(client.get_data(&path), client.list_children(&path)) {
            unvisited.extend(children.iter().map(|child| format!("{path}/{child}")));
            found.push((path, data));
        }
    }
    found.sort();
    found
}
