//! Installing shims, and their meta-data.

use crate::host::host;
use crate::scripted::Scripted;

/// These agents call a cloud's metadata address, so they are never run.
const CLOUD: &str = "aliyun*|aws*|azure*|gcp*|oci*|openstack*|powervs*|ibm-cloud*";

#[tokio::test]
async fn every_stock_agent_s_shim_gives_valid_meta_data_to_hacluster() {
    let script = format!(
        "export OCF_ROOT=/usr/lib/ocf OCF_OUTPUT_FORMAT=log; cd $(mktemp -d)
         for shim in $OCF_ROOT/resource.d/winddown/*; do
             name=${{shim##*/}}
             case $name in {CLOUD}) continue;; esac
             $shim meta-data > $name
             test $(grep -c '<parameter name=\"winddown_' $name) = 3 || {{ echo $name >&2; exit 1; }}
         done
         xmllint --noout --relaxng /usr/share/pcs/data/ocf-1.0.rng $(grep -L '<version>1.1' *)
         ls | wc -l"
    );
    let mut command = host().await.exec_command(&["--user", "hacluster"], &["sh", "-ec", &script]);
    let checked = winddown_integration::Finished::of(&mut command).await.success();
    assert!(checked.stdout.trim().parse::<u32>().unwrap() > 120, "{checked}");
}

#[tokio::test]
async fn pcs_and_crmsh_accept_the_agent_s_parameters_and_ours_but_no_others() {
    let host = host().await;
    host.sh("winddown-agent install pacemaker:ping; cibadmin --empty > /srv/pcs.xml
             CIB_file=/srv/pcs.xml crm_attribute --name stonith-enabled --update false; cp /srv/pcs.xml /srv/crmsh.xml
             OCF_ROOT=/usr/lib/ocf /usr/lib/ocf/resource.d/winddown/ping meta-data | xmllint --noout --relaxng /usr/share/pcs/data/ocf-1.1.rng -")
        .await;
    let pcs = "pcs -f /srv/pcs.xml resource create";
    let crmsh = "CIB_file=/srv/crmsh.xml crm configure primitive";
    for (tool, keyword) in [(pcs, ""), (crmsh, "params")] {
        host.sh(&format!("{tool} good ocf:winddown:Dummy {keyword} state=/run/good winddown_max_rung=agent")).await;
        let refused =
            host.exec(&["sh", "-c", &format!("{tool} bad ocf:winddown:Dummy {keyword} winddown_lader=5")]).await;
        assert!(refused.code != 0 && refused.to_string().contains("winddown_lader"), "{refused}");
    }
}

#[tokio::test]
async fn a_program_that_hacluster_cannot_reach_is_copied_and_an_odd_path_is_quoted() {
    let script = "mkdir -p /srv/odd/resource.d /srv/private \"/srv/it's here\"; chmod 700 /srv/private
         ln -s /usr/lib/ocf/resource.d/heartbeat /srv/odd/resource.d/; ln -s /usr/lib/ocf/lib /srv/odd/
         for place in /srv/private \"/srv/it's here\"; do
             cp /opt/winddown/winddown-agent \"$place\"
             (umask 077; \"$place/winddown-agent\" install Dummy --ocf-root /srv/odd > /dev/null)
             runuser -u hacluster /srv/odd/resource.d/winddown/Dummy meta-data | grep -c 'name=\"winddown_'
             winddown-agent uninstall --ocf-root /srv/odd; rm \"$place/winddown-agent\"
         done
         ls -A /srv/odd/resource.d";
    assert_eq!(
        host().await.sh(script).await,
        "3\nremoved ocf:winddown:Dummy\n3\nremoved ocf:winddown:Dummy\nheartbeat"
    );
}

#[tokio::test]
async fn install_and_uninstall_leave_alone_what_is_not_theirs() {
    let scripted = Scripted::new().await;
    let agent = async |arguments: &[&str]| {
        scripted.sandbox.run("winddown-agent", &[arguments, &["--ocf-root", "ocf"]].concat()).await
    };
    scripted.add_agent("acme/scripted");
    scripted.add_agent("heartbeat/mine");
    let mine = scripted.sandbox.write("ocf/resource.d/winddown/mine", "my own agent");
    for (name, cause) in [
        ("scirpted", "did you mean `scripted`?"),
        ("../heartbeat/scripted", "not an agent's name"),
        ("winddown:scripted", "is a shim"),
        ("acme:scripted", "wraps heartbeat:scripted"),
        ("mine", "not a shim"),
    ] {
        let refused = agent(&["install", name]).await.exits(2);
        assert!(refused.stderr.contains(cause), "{refused}");
    }
    agent(&["uninstall", "mine"]).await.exits(2);
    assert_eq!(agent(&["install"]).await.success().stdout, "ocf:winddown:scripted wraps ocf:heartbeat:scripted\n");
    assert_eq!(agent(&["uninstall"]).await.success().stdout, "removed ocf:winddown:scripted\n");
    assert_eq!(std::fs::read_to_string(mine).unwrap(), "my own agent");
}
