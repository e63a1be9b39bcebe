# A tenant's databases, then the role that owns them.
# The server and its password come from PGHOST, PGUSER and PGPASSWORD or ~/.pgpass.
#
#   winddown-stack delete postgres-tenant.yaml --param tenant=acme
name: tenant-${tenant}
parameters:
  tenant: { default: example }
resources:
  orders:
    type: postgres-database
    name: ${tenant}_orders
    # Give transactions half a minute, then cancel queries, then terminate sessions.
    grace: 30s
    depends_on: [owner]
  reports:
    type: postgres-database
    name: ${tenant}_reports
    # Never end a session: if one stays, fail and let connections in again.
    max_rung: cancel
    timeout: 2m
    depends_on: [owner]
  owner:
    type: postgres-role
    name: ${tenant}
