//! One Postgres with TLS and passwords, and PgBouncer in transaction mode in front of it.

use tokio::sync::OnceCell;
use tokio_postgres::{Client, NoTls};
use winddown_integration::{Container, unique_name};

use super::certificates::CERTIFICATES;
use super::{PASSWORD, network};

pub(crate) const DIRECT: u16 = 5432;
pub(crate) const POOLED: u16 = 6432;

/// [`PASSWORD`], hashed twice. The usual 4,096 rounds would be most of a debug build's work.
const VERIFIER: &str = "SCRAM-SHA-256$2:ZmxlZXQtdGVzdHMtc2FsdA==$\
    VbfZUgz2M7ZyuKJA8jzVH7LKeRzgkDJCr7iJ6CXUnvw=:9s4s6xYJCidQl7PrYPL0ajWvZfk0x2jrdNYmnaflB3k=";

const ACCESS: &str = "
local all all trust
host all postgres all trust
hostssl all certified all cert
host all all all scram-sha-256
";

/// So few server connections that clients are sure to share them.
const POOLER: &str = "
[databases]
* = host=/run/postgresql
[pgbouncer]
listen_addr = *
listen_port = 6432
auth_type = scram-sha-256
auth_file = /etc/users.txt
pool_mode = transaction
default_pool_size = 3
logfile = /tmp/pgbouncer.log
pidfile = /tmp/pgbouncer.pid
";

const START: &str = "
install -m 600 /etc/server.pem /pgdata/server.pem
pgbouncer -d /etc/pgbouncer.ini
exec postgres -D /pgdata -c 'listen_addresses=*' -c max_connections=300 -c fsync=off -c hba_file=/etc/access.conf \
    -c ssl=on -c ssl_cert_file=server.pem -c ssl_key_file=server.pem -c ssl_ca_file=/etc/authority.pem
";

/// An empty database, owned by the user `ops`.
pub(crate) struct Database {
    pub(crate) server: &'static Container,
    pub(crate) name: String,
}

impl Database {
    pub(crate) async fn create() -> Self {
        static SERVER: OnceCell<Container> = OnceCell::const_new();
        let (server, name) = (SERVER.get_or_init(start).await, unique_name("test_"));
        let creation = format!("CREATE DATABASE {name} OWNER ops");
        connect(server, "postgres").await.unwrap().batch_execute(&creation).await.unwrap();
        Self { server, name }
    }

    /// A connection as the superuser.
    pub(crate) async fn admin(&self) -> Client {
        connect(self.server, &self.name).await.unwrap()
    }

    pub(crate) fn address(&self, port: u16) -> String {
        format!("127.0.0.1:{}", self.server.port(port))
    }

    pub(crate) fn inner_address(&self) -> String {
        format!("{}:{DIRECT}", self.server.name())
    }

    pub(crate) fn url(&self, port: u16) -> String {
        format!("postgres://ops:{PASSWORD}@{}/{}", self.address(port), self.name)
    }
}

async fn start() -> Container {
    let container = Container::of("services")
        .network(network().await)
        .file("/etc/access.conf", ACCESS)
        .file("/etc/pgbouncer.ini", POOLER)
        .file("/etc/users.txt", format!("\"ops\" \"{PASSWORD}\"\n"))
        .file("/etc/server.pem", CERTIFICATES.server.clone())
        .file("/etc/authority.pem", CERTIFICATES.authority.clone());
    let server = container.with_binaries().user("postgres").script(START).port(DIRECT).port(POOLED).start().await;
    server.wait_until("Postgres's start", || async { connect(&server, "postgres").await.is_some() }).await;
    let roles = format!("CREATE ROLE ops LOGIN PASSWORD '{VERIFIER}'; CREATE ROLE certified LOGIN");
    connect(&server, "postgres").await.unwrap().batch_execute(&roles).await.unwrap();
    server
}

async fn connect(server: &Container, database: &str) -> Option<Client> {
    let url = format!("postgres://postgres@127.0.0.1:{}/{database}", server.port(DIRECT));
    let (client, connection) = tokio_postgres::connect(&url, NoTls).await.ok()?;
    tokio::spawn(connection);
    Some(client)
}
