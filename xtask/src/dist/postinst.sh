case "$1" in configure | triggered | abort-remove) ;; *) exit 0 ;; esac

# All three packages read this file, so none of them can own it.
if [ ! -e /etc/winddown/config.toml ]; then
    install -D -m 644 "/usr/share/$program/config.toml" /etc/winddown/config.toml
fi

# A trigger runs this again whenever the stock agents change.
if $has_shims && [ -n "$(ls /usr/lib/ocf/resource.d/heartbeat 2>/dev/null)" ]; then
    winddown-agent install >/dev/null
fi

# The service deletes things, so only its administrator enables it.
if [ -n "$unit" ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    systemctl try-restart "$unit"
fi
