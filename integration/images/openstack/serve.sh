#!/bin/sh
# serve.sh open|keystone: Heat on port 8004, either without authentication or with Keystone on port 5000.
# Heat's API and engine are one process, whose id is in /run/heat.pid. It is started again when it dies.
set -eu
cd /opt/openstack
if [ "$1" = keystone ]; then
    OS_KEYSTONE_CONFIG_FILES=$PWD/keystone.conf python3 run_keystone.py &
fi
while true; do
    python3 run_heat.py --config-file heat.conf --config-file "heat-$1.conf" &
    echo $! >/run/heat.pid
    wait $! || true
done
