//! PostgreSQL and ZooKeeper, ready for connections.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::OnceCell;
use tokio_postgres::NoTls;

use crate::{Container, ContainerBuilder, eventually_some, unique_name};

/// PostgreSQL 15, which trusts the user `postgres`.
pub struct Postgres {
    container: Container,
}

impl Postgres {
    /// Its port inside the container.
    pub const PORT: u16 = 5432;

    /// One server for all tests of this process. Take a database each, and do not disturb it.
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<Postgres> = OnceCell::const_new();
        SHARED.get_or_init(Self::start).await
    }

    /// Starts a server that does not sync. Its commits survive its own death, though not the machine's.
    pub async fn start() -> Self {
        Self::start_with(Container::of("services"), &["fsync=off"]).await
    }

    /// Starts a server in this container of the `services` image, with settings such as `fsync=on`.
    pub async fn start_with(container: ContainerBuilder, settings: &[&str]) -> Self {
        let mut command = vec!["postgres", "-D", "/pgdata", "-c", "listen_addresses=*", "-c", "max_connections=300"];
        command.extend(settings.iter().flat_map(|setting| ["-c", setting]));
        let server = Self { container: container.user("postgres").command(&command).port(Self::PORT).start().await };
        server.wait_until_ready().await;
        server
    }

    /// Waits until it takes connections, as after a restart.
    pub async fn wait_until_ready(&self) {
        let url = self.url("postgres");
        self.container
            .wait_until("PostgreSQL's start", || async { tokio_postgres::connect(&url, NoTls).await.is_ok() })
            .await;
    }

    /// Its container, to pause, kill or restart.
    pub fn container(&self) -> &Container {
        &self.container
    }

    /// The URL of a database, from the host.
    pub fn url(&self, database: &str) -> String {
        format!("postgres://postgres@127.0.0.1:{}/{database}", self.container.port(Self::PORT))
    }

    /// Makes an empty database, and returns its name.
    pub async fn create_database(&self) -> String {
        let name = unique_name("test_");
        self.connect("postgres").await.batch_execute(&format!("CREATE DATABASE {name}")).await.unwrap();
        name
    }

    /// Connects to a database as the superuser.
    pub async fn connect(&self, database: &str) -> tokio_postgres::Client {
        let (client, connection) = tokio_postgres::connect(&self.url(database), NoTls).await.unwrap();
        tokio::spawn(connection);
        client
    }
}

/// A standalone ZooKeeper 3.8, which grants sessions from 400 ms to 2 minutes.
pub struct ZooKeeper {
    container: Container,
}

impl ZooKeeper {
    /// Its port inside the container.
    pub const PORT: u16 = 2181;

    /// One server for all tests of this process. Take a root node each, and do not disturb it.
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<ZooKeeper> = OnceCell::const_new();
        SHARED.get_or_init(Self::start).await
    }

    /// Starts a server that does not sync, on a Java tuned to start cheaply.
    pub async fn start() -> Self {
        let container = Container::of("services").env("JVMFLAGS", "-XX:TieredStopAtLevel=1");
        Self::start_with(container, &["forceSync=no"]).await
    }

    /// Starts a server in this container of the `services` image, with more lines for its `zoo.cfg`.
    pub async fn start_with(container: ContainerBuilder, settings: &[&str]) -> Self {
        let defaults =
            "clientPort=2181\ndataDir=/tmp/zookeeper\ntickTime=200\nmaxSessionTimeout=120000\nmaxClientCnxns=0";
        let container = container.file("/etc/zoo.cfg", format!("{defaults}\n{}\n", settings.join("\n")));
        let server =
            Self { container: container.command(&["zk-server", "/etc/zoo.cfg"]).port(Self::PORT).start().await };
        server.wait_until_ready().await;
        server
    }

    /// Waits until it serves, as after a restart.
    pub async fn wait_until_ready(&self) {
        let is_serving = || async { self.ask("srvr").await.is_some_and(|answer| answer.contains("Mode: ")) };
        self.container.wait_until("ZooKeeper's start", is_serving).await;
    }

    /// Its answer to a four-letter word, if it gives one.
    pub async fn ask(&self, word: &str) -> Option<String> {
        let exchange = async {
            let mut stream = tokio::net::TcpStream::connect(self.address()).await.ok()?;
            let mut answer = String::new();
            stream.write_all(word.as_bytes()).await.ok()?;
            stream.read_to_string(&mut answer).await.ok().map(|_| answer)
        };
        // A server that is starting may accept a connection and never answer on it.
        tokio::time::timeout(Duration::from_secs(3), exchange).await.ok()?
    }

    /// Its container, to pause, kill or restart.
    pub fn container(&self) -> &Container {
        &self.container
    }

    /// `host:port`, from the host.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.container.port(Self::PORT))
    }

    /// A store URL with a root that nothing has used.
    pub fn new_store_url(&self) -> String {
        format!("zk://{}/{}", self.address(), unique_name("test-"))
    }

    /// Opens a session that outlasts a loaded machine's stalls.
    pub async fn connect(&self) -> zookeeper_client::Client {
        eventually_some("a ZooKeeper session", || async {
            let connector = zookeeper_client::Client::connector().with_session_timeout(Duration::from_secs(60));
            connector.connect(&self.address()).await.ok()
        })
        .await
    }
}
