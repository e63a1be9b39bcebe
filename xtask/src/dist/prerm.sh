# An upgrade leaves the shims in place, because a cluster may call one at any moment.
[ "$1" = remove ] || exit 0

if $has_shims; then
    winddown-agent uninstall >/dev/null
fi

if [ -n "$unit" ] && [ -d /run/systemd/system ]; then
    systemctl disable --now "$unit"
fi

# The configuration goes with the last package, unless somebody has edited it.
set -- /usr/share/winddown-*/config.toml
if [ $# = 1 ] && cmp -s "$1" /etc/winddown/config.toml; then
    rm /etc/winddown/config.toml
    rmdir --ignore-fail-on-non-empty /etc/winddown
fi
