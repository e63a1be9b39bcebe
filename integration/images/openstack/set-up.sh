#!/bin/sh
# Does at build time all that a container would otherwise do at each start.
set -eu
cd /opt/openstack
echo 'root:x:0:0::/root:/bin/sh' >/etc/passwd
echo 'root:x:0:' >/etc/group
mkdir -p /var/lib/openstack/environment.d /run/held

keystone() {
    python3 /usr/bin/keystone-manage --config-file keystone.conf "$@"
}
(
    keystone db_sync
    keystone fernet_setup --keystone-user root --keystone-group root
    keystone bootstrap --bootstrap-password secret --bootstrap-region-id RegionOne \
        --bootstrap-public-url http://127.0.0.1:5000/v3 --bootstrap-internal-url http://127.0.0.1:5000/v3
    python3 -c 'import keystone.server.wsgi'
) &

python3 -c 'from heat.cmd.manage import main; main()' --config-file heat.conf db_sync
# Importing leaves compiled files behind, for just the modules that Heat uses.
python3 -c '
import heat.cmd.all, heat.api.openstack.v1, heat.engine.service, keystonemiddleware.auth_token
from heat.engine import resources
resources.initialise()'
wait $!
