ARG BASE
FROM $BASE
COPY zk-server zkCli /usr/local/bin/
RUN install -d -o postgres -g postgres /pgdata /run/postgresql \
 && runuser -u postgres -- /usr/lib/postgresql/15/bin/initdb -D /pgdata -A trust -E UTF8 --locale=C.UTF-8 --no-sync \
 && echo 'host all all all trust' >> /pgdata/pg_hba.conf \
 && install -d /run/resource-agents /run/lock
