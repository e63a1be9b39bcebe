//! The servers that the tests share, and the means to disturb them.

pub(crate) mod certificates;
pub(crate) mod ensemble;
pub(crate) mod operator;
pub(crate) mod postgres;
pub(crate) mod proxy;

use std::sync::Arc;

use tokio::sync::{OnceCell, RwLockReadGuard};
use winddown_core::store::{CoordinationStore, StoreErrorKind};
use winddown_integration::{Network, eventually_some, unique_name};

use self::ensemble::Ensemble;
use self::postgres::Database;
use self::proxy::Proxy;

/// Every user's password on every server. No output may show it.
pub(crate) const PASSWORD: &str = "s3cret-Passw0rd";

/// The network of all the containers.
pub(crate) async fn network() -> &'static Network {
    static NETWORK: OnceCell<Network> = OnceCell::const_new();
    NETWORK.get_or_init(Network::create).await
}

/// Makes two tests of an `async fn name(store: Store)`, one for each backend.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test(flavor = "multi_thread")]
            async fn on_postgres() {
                super::$test($crate::rig::Store::postgres().await).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            async fn on_zookeeper() {
                super::$test($crate::rig::Store::zookeeper().await).await;
            }
        }
    )*};
}
pub(crate) use on_both_stores;

/// An unused store on one of the shared servers, with a password and without TLS.
pub(crate) enum Store {
    Postgres(Database),
    ZooKeeper(RwLockReadGuard<'static, Ensemble>, String),
}

impl Store {
    pub(crate) async fn postgres() -> Self {
        Self::Postgres(Database::create().await)
    }

    pub(crate) async fn zookeeper() -> Self {
        Self::ZooKeeper(Ensemble::shared().await.read().await, unique_name("test-"))
    }

    pub(crate) fn url(&self) -> String {
        self.url_at(&self.addresses())
    }

    /// Its URL for a container on the [`network`].
    pub(crate) fn inner_url(&self) -> String {
        match self {
            Self::Postgres(database) => self.url_at(&[database.inner_address()]),
            Self::ZooKeeper(ensemble, _) => self.url_at(&ensemble.inner_addresses()),
        }
    }

    /// A proxy in front of every server, and the store's URL through it.
    pub(crate) async fn behind_proxy(&self) -> (Proxy, String) {
        let proxy = Proxy::start(self.addresses()).await;
        let url = self.url_at(proxy.addresses());
        (proxy, url)
    }

    fn addresses(&self) -> Vec<String> {
        match self {
            Self::Postgres(database) => vec![database.address(postgres::DIRECT)],
            Self::ZooKeeper(ensemble, _) => ensemble.addresses(ensemble::PLAIN),
        }
    }

    fn url_at(&self, addresses: &[String]) -> String {
        let login = format!("ops:{PASSWORD}@{}", addresses.join(","));
        match self {
            Self::Postgres(database) => format!("postgres://{login}/{}?sslmode=disable", database.name),
            Self::ZooKeeper(_, root) => format!("zk://{login}/{root}"),
        }
    }
}

/// Opens a store, again and again if the machine is too busy for it to answer in time.
pub(crate) async fn open(url: &str) -> Arc<dyn CoordinationStore> {
    eventually_some("the store to open", || async {
        let opened = winddown_store::open(url).await;
        opened.inspect_err(|error| assert_eq!(error.kind(), StoreErrorKind::Unavailable, "{error}")).ok()
    })
    .await
}
