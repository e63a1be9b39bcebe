//! Each Debian package, installed where nothing else is and given its main job.

use std::path::PathBuf;
use std::sync::LazyLock;

use winddown_integration::{Container, ContainerBuilder, Network, ZooKeeper, binary};
use xtask::dist::{self, Compression};

use crate::{AGENT, JANITOR, STACK, leave_finished_cluster};

static PACKAGES: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("packages");
    let _ = std::fs::remove_dir_all(&directory);
    dist::build(binary(STACK).parent().unwrap(), &directory, Compression::None).unwrap();
    directory
});

/// The image leaves out man pages and documents, as a user's machine does not.
const INSTALL: &str = "dpkg --path-include='*' --install";

async fn install(host: ContainerBuilder, program: &str) -> Container {
    let host = host.mount(&PACKAGES, "/packages").start().await;
    host.sh(&format!(
        "{INSTALL} /packages/{program}_*.deb
         zgrep -q '^.SH SYNOPSIS' /usr/share/man/man1/{program}.1.gz
         bash -ec '. /usr/share/bash-completion/completions/{program}; complete -p {program}'
         test -s /usr/share/zsh/vendor-completions/_{program}
         test -s /usr/share/fish/vendor_completions.d/{program}.fish
         test -s /usr/share/doc/{program}/copyright
         test -s /etc/winddown/config.toml"
    ))
    .await;
    host
}

/// Runs a unit's command as systemd would, until `job` has succeeded, then stops it as systemd would.
async fn run_unit(host: &Container, unit: &str, job: &str) {
    host.sh(&format!(
        "eval \"$(sed -n 's/^ExecStart=/exec /p' /lib/systemd/system/{unit}.service)\" &
         {job}
         kill $!
         wait $!"
    ))
    .await;
}

#[tokio::test]
async fn the_stack_package_tears_down_alone_and_as_a_worker() {
    let stack = "name: shop\nresources:\n  data: { type: path, path: /srv/shop }\n";
    let host = install(Container::of("clean").file("/shop.yaml", stack), STACK).await;
    host.sh("mkdir -p /srv/shop/orders; winddown-stack delete /shop.yaml --yes; test ! -e /srv/shop").await;

    let settings = "store = 'sqlite:///var/lib/winddown/store.db'\n[stack]\nallow = ['path']\npath_roots = ['/srv']";
    host.write("/etc/winddown/config.toml", settings).await;
    let job = "mkdir /srv/shop; winddown-stack delete /shop.yaml --yes --detach; winddown-stack wait shop";
    run_unit(&host, "winddown-worker", job).await;
    host.sh("test ! -e /srv/shop").await;

    // Neither an upgrade nor a removal takes the administrator's settings.
    host.sh(&format!("{INSTALL} /packages/{STACK}_*.deb; dpkg --purge {STACK}")).await;
    assert_eq!(host.sh("cat /etc/winddown/config.toml").await, settings);
}

#[tokio::test]
async fn the_janitor_package_sweeps_as_a_service() {
    let network = Network::create().await;
    let zookeeper = ZooKeeper::start_with(Container::of("services").network(&network), &["forceSync=no"]).await;
    leave_finished_cluster(&zookeeper, "/flink").await;
    let host = install(Container::of("clean").network(&network), JANITOR).await;
    let address = format!("{}:{}", zookeeper.container().name(), ZooKeeper::PORT);
    let settings = format!(
        "store = 'zk://{address}/winddown'\n[janitor]\nzookeeper = '{address}'\nznodes_only = true\ngrace = '0s'"
    );
    host.write("/etc/winddown/config.toml", settings).await;
    run_unit(&host, "winddown-janitor", "while winddown-janitor scan --json | grep -q orders; do sleep 1; done").await;
    assert_eq!(zookeeper.connect().await.list_children("/flink").await.unwrap(), [""; 0]);
}

#[tokio::test]
async fn the_agent_package_stops_a_process_and_leaves_nothing_when_removed() {
    let host = install(Container::of("clean"), AGENT).await;
    let stop =
        "trap '' TERM; sleep 600 & winddown-agent stop --pid $! --ladder TERM/100ms/KILL/20s; wait $! || echo $?";
    assert!(host.sh(stop).await.ends_with("137"));
    host.sh("dpkg --purge winddown-agent; test ! -e /etc/winddown").await;
}

#[tokio::test]
async fn the_agent_package_wraps_the_stock_agents_and_shares_a_machine_with_the_others() {
    let host = install(Container::of("services"), AGENT).await;
    let described = host.sh("runuser -u hacluster -- crm_resource --show-metadata ocf:winddown:nginx").await;
    assert!(described.contains("winddown_ladder"), "{described}");
    host.sh("export OCF_ROOT=/usr/lib/ocf OCF_RESOURCE_INSTANCE=trial OCF_RESKEY_CRM_meta_timeout=60000
             for action in start monitor stop; do $OCF_ROOT/resource.d/winddown/Dummy $action; done")
        .await;

    host.write("/etc/winddown/config.toml", "log_levl = 'a typo must not jam dpkg'").await;
    host.sh(&format!("{INSTALL} /packages/{AGENT}_*.deb")).await;
    host.sh(&format!("{INSTALL} /packages/{STACK}_*.deb /packages/{JANITOR}_*.deb; dpkg --purge {AGENT}")).await;
    host.sh("test ! -e /usr/lib/ocf/resource.d/winddown/nginx; test -s /etc/winddown/config.toml").await;
}
