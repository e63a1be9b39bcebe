//! The stock agents of libvirt and Xen, with a script in place of the hypervisor.

use crate::host::{Resource, host};

#[tokio::test]
async fn a_guest_is_asked_first_and_destroyed_only_if_it_stays_and_that_is_allowed() {
    host().await.write("/guests/bin/virsh", include_str!("fixtures/hypervisor")).await;
    host().await.sh("chmod 755 /guests/bin/virsh; ln -s virsh /guests/bin/xl").await;
    let stop = async |agent: &'static str, temper: &str, max_rung: &str, timeout| {
        let name = format!("{agent}-{temper}-{max_rung}");
        let guest = Resource::new(agent, &name).await.with_variable("PATH=/guests/bin:/usr/bin:/usr/sbin");
        guest.host.sh(&format!("cd /guests; echo {temper} > {name}; echo '<name>{name}</name>' > {name}.xml")).await;
        let guest =
            guest.with("config", format!("/guests/{name}.xml")).with("hypervisor", "stand-in").with("name", &name);
        let stop = guest.with("winddown_max_rung", max_rung).call("stop", timeout).await;
        (stop.code, guest.host.sh(&format!("echo $(cat /guests/{name}.log)")).await)
    };
    let scenarios = async |agent| {
        let (obeying, staying, protected) = tokio::join!(
            stop(agent, "obeys", "", 60),
            stop(agent, "stays", "", 25),
            stop(agent, "stays", "graceful", 25)
        );
        assert_eq!(obeying, (0, "shutdown".to_owned()), "{agent}");
        assert_eq!(staying, (0, "shutdown destroy".to_owned()), "{agent}");
        assert_eq!(protected, (1, "shutdown".to_owned()), "{agent}");
    };
    tokio::join!(scenarios("VirtualDomain"), scenarios("Xen"));
}
