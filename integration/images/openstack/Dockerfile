ARG BASE
FROM ${BASE}
COPY . /opt/openstack/
RUN ["/bin/sh", "/opt/openstack/set-up.sh"]
EXPOSE 5000 8004
