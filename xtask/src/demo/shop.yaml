name: shop
parameters:
  api: {}
targets:
  database: { concurrency: 1 }   # every DELETE of a node rewrites one row
resources:
  network: { type: http, url: "${api}/network" }
  nodes:
    count: 20
    depends_on: [network]
    type: http
    url: "${api}/nodes/%index%"
    target: database
  app:     { type: process, pidfile: app.pid, ladder: TERM/1s/KILL/10s, depends_on: [cache, uploads, network] }
  cache:   { type: path, path: cache }
  uploads: { type: path, path: uploads }
