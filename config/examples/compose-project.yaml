# A Compose project: the web container, then the database, then their network. The data stays.
# `winddown-stack import compose shop` writes such a file from the running project.
name: ${project}
parameters:
  project: { default: shop }
resources:
  web:
    type: docker-container
    name: ${project}-web-1
    depends_on: [db, network]
  db:
    type: docker-container
    name: ${project}-db-1
    # PostgreSQL's smart shutdown, then its fast one. Fail rather than kill it.
    ladder: TERM/10s/INT/60s
    depends_on: [network, data]
  network:
    type: docker-network
    name: ${project}_default
  data:
    type: docker-volume
    name: ${project}_data
    deletion_policy: retain
