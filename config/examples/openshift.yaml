# Forty nodes whose clean-ups all rewrite one row on the bastion, so those go one at a time.
#
#   winddown-stack plan openshift.yaml --param env=test
#   winddown-stack shrink openshift.yaml nodes --to 5
name: openshift-${env}
parameters:
  env: { default: staging }
targets:
  bastion: { concurrency: 1, rate: 200/s }
resources:
  bastion:
    type: http
    url: http://127.0.0.1:8004/servers/bastion
  nodes:
    count: 40
    depends_on: [bastion]
    resources:
      port: { type: http, url: "http://127.0.0.1:8004/ports/%index%" }
      cleanup: { type: http, url: "http://127.0.0.1:8004/deployments/%index%", target: bastion, depends_on: [port] }
  app: { type: process, pidfile: app.pid, ladder: TERM/2s/KILL/2s, timeout: 30s, depends_on: [scratch] }
  scratch: { type: path, path: scratch }
  dns: { type: command, delete: [./remove-record, shop] }
  backups: { type: path, path: backups, deletion_policy: retain }
  marker: { type: none }
