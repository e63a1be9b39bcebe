if [ "$1" = remove ] && [ -n "$unit" ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload
fi
