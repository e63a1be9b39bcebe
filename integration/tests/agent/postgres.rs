//! The stock `pgsql` agent and a real PostgreSQL.

use winddown_integration::{Running, eventually, eventually_some};

use crate::host::Resource;

struct Server {
    resource: Resource,
    data: String,
    pidfile: String,
    port: u16,
}

impl Server {
    /// Each has a port of its own, because all run in one container.
    async fn start(port: u16) -> Self {
        let data = format!("/srv/postgres-{port}");
        let resource = Resource::new("pgsql", &format!("db{port}")).await;
        let resource =
            resource.with("pgctl", "/usr/lib/postgresql/15/bin/pg_ctl").with("pgdata", &data).with("pgport", port);
        resource.host.sh(&format!("cp -a /pgdata {data}; echo 'fsync = off' >> {data}/postgresql.conf")).await;
        resource.start().await;
        Self { resource, pidfile: format!("{data}/postmaster.pid"), data, port }
    }

    async fn family(&self) -> String {
        self.resource.family(&self.pidfile).await
    }

    async fn was_shut_down_cleanly(&self) -> bool {
        let state = self.resource.host.sh(&format!("pg_controldata {} | grep 'cluster state'", self.data)).await;
        state.ends_with("shut down")
    }

    /// Starts a client that runs `statement`, and gives its backend's pid once that has begun.
    async fn occupy(&self, statement: &str) -> (Running, String) {
        let (host, port) = (self.resource.host, self.port.to_string());
        let client =
            Running::start(&mut host.exec_command(&[], &["psql", "-U", "postgres", "-p", &port, "-c", statement]));
        let query = "select pid from pg_stat_activity where application_name = 'psql' and state = 'active' and pid <> pg_backend_pid()";
        let find = format!("psql -U postgres -p {port} -Atc \"{query}\"");
        (
            client,
            eventually_some("the backend", async || Some(host.sh(&find).await).filter(|pid| !pid.is_empty())).await,
        )
    }
}

/// A backend takes INT as a request to cancel its query, and this query goes on regardless.
const BUSY: &str =
    "do $$ begin loop begin loop end loop; exception when query_canceled then null; end; end loop; end $$";

#[tokio::test]
async fn a_frozen_postmaster_shuts_down_cleanly() {
    let server = Server::start(6001).await;
    let family = server.family().await;
    server.resource.signal_main("STOP", &server.pidfile).await;
    server.resource.stops_at("fast", &family).await;
    assert!(server.was_shut_down_cleanly().await);
    server.resource.starts_and_stops_again().await;
}

#[tokio::test]
async fn the_busy_orphan_of_a_killed_postmaster_is_found_and_stopped() {
    let server = Server::start(6002).await;
    let _client = server.occupy("do $$ begin loop end loop; end $$").await;
    let family = server.family().await;
    server.resource.signal_main("KILL", &server.pidfile).await;
    server.resource.stops_at("", &family).await;
    server.resource.starts_and_stops_again().await;
}

#[tokio::test]
async fn a_server_whose_pidfile_was_removed_is_stopped() {
    let server = Server::start(6003).await;
    let family = server.family().await;
    server.resource.host.sh(&format!("rm {}", server.pidfile)).await;
    server.resource.stops_at("fast", &family).await;
    server.resource.starts_and_stops_again().await;
}

#[tokio::test]
async fn a_healthy_server_with_a_short_timeout_shuts_down_cleanly_despite_a_mistyped_ladder() {
    let server = Server::start(6004).await;
    server.resource.call("stop", 10).await.success();
    assert!(server.was_shut_down_cleanly().await);

    server.resource.start().await;
    server.resource.with("winddown_ladder", "TREM/5/KILL").stops_at("fast", &server.family().await).await;
    assert!(server.was_shut_down_cleanly().await);
}

#[tokio::test]
async fn a_shell_in_the_data_directory_and_a_second_instance_survive_every_rung() {
    let (server, neighbour) = tokio::join!(Server::start(6005), Server::start(6006));
    let host = server.resource.host;
    let sit = format!("cd {}; echo $$ > /tmp/shell.pid; echo sitting >&2; while sleep 1; do :; done", server.data);
    let mut shell = Running::start(&mut host.exec_command(&["--user", "postgres"], &["bash", "-c", &sit]));
    shell.wait_for_stderr("sitting").await;
    let bystanders = host.sh(&format!("echo $(cat /tmp/shell.pid) $(head -n 1 {})", neighbour.pidfile)).await;

    for signal in ["INT", "QUIT", "KILL"] {
        let family = server.family().await;
        // As after copying a data directory: the pidfile names the other instance.
        host.sh(&format!("sed -i \"1s/.*/$(head -n 1 {})/\" {}", neighbour.pidfile, server.pidfile)).await;
        server.resource.with("winddown_ladder", signal).stops_at(signal, &family).await;
        assert_eq!(server.resource.living(&bystanders).await.split(' ').count(), 2, "after {signal}");
        server.resource.start().await;
    }
    neighbour.resource.call("monitor", 180).await.success();
    server.resource.call("stop", 180).await.success();
    neighbour.resource.call("stop", 180).await.success();
    host.sh("kill $(cat /tmp/shell.pid)").await;
}

#[tokio::test]
async fn a_ladder_capped_at_fast_fails_honestly_and_the_whole_ladder_goes_on_to_immediate() {
    let server = Server::start(6007).await;
    let (_client, backend) = server.occupy(BUSY).await;
    let family = server.family().await;
    server.resource.signal_main("KILL", &server.pidfile).await;

    let capped = server.resource.with("winddown_max_rung", "fast").call("stop", 8).await.exits(1);
    assert!(capped.stderr.contains("ocf-exit-reason:not stopped at rung fast: pid "), "{capped}");
    assert_eq!(server.resource.living(&backend).await, backend);
    let stop = server.resource.call("stop", 10).await.success();
    assert!(stop.stderr.contains("stopped at rung immediate"), "{stop}");
    assert_eq!(server.resource.living(&family).await, "");
}

#[tokio::test]
async fn a_server_that_has_crashed_is_cleaned_up() {
    let server = Server::start(6008).await;
    let family = server.family().await;
    server.resource.host.sh(&format!("kill -KILL {family} || true")).await;
    eventually("the crash", async || server.resource.living(&family).await.is_empty()).await;
    let stop = server.resource.call("stop", 20).await.success();
    assert!(stop.stderr.contains("ocf-exit-reason:already stopped"), "{stop}");
    server.resource.host.sh(&format!("test ! -e {}", server.pidfile)).await;
}

#[tokio::test]
async fn demoting_a_frozen_primary_is_a_clean_shutdown_that_releases_the_lock() {
    let server = Server::start(6009).await;
    let host = server.resource.host;
    // There is no cluster here, so the programs that set node attributes do nothing.
    host.sh("mkdir -p /srv/no-cluster /srv/replication; touch /srv/replication/PGSQL.lock; \
             for name in crm_attribute crm_master crm_node crm_mon; do ln -s /bin/true /srv/no-cluster/$name; done")
        .await;
    let replicated = [
        ("rep_mode", "async"),
        ("node_list", "one two"),
        ("master_ip", "127.0.0.1"),
        ("tmpdir", "/srv/replication"),
        ("CRM_meta_master_max", "1"),
        ("CRM_meta_notify_slave_uname", " "),
    ];
    let primary = replicated.iter().fold(server.resource.clone(), |resource, (name, value)| resource.with(name, value));
    let family = server.family().await;
    server.resource.signal_main("STOP", &server.pidfile).await;
    let primary =
        primary.with_variable("HA_SBIN_DIR=/srv/no-cluster").with_variable("PATH=/srv/no-cluster:/usr/bin:/usr/sbin");
    let demote = primary.call("demote", 60).await.success();
    assert!(demote.stderr.contains("stopped at rung fast"), "{demote}");
    assert_eq!(server.resource.living(&family).await, "");
    assert!(server.was_shut_down_cleanly().await);
    host.sh("test ! -e /srv/replication/PGSQL.lock").await;
}

#[tokio::test]
async fn a_smart_shutdown_that_a_client_holds_up_goes_on_to_a_clean_fast_one() {
    let server = Server::start(6010).await;
    let _client = server.occupy("select pg_sleep(600)").await;
    server.resource.with("winddown_ladder", "pgsql-smart").stops_at("fast", &server.family().await).await;
    assert!(server.was_shut_down_cleanly().await);
}
