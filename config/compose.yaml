# A Postgres store and three workers, for trying a fleet on one Linux machine:
#
#   cargo build --release --package winddown-stack
#   export PGPASSWORD=choose-one WINDDOWN_STORE=postgres://postgres@127.0.0.1:5440/postgres
#   docker compose --file config/compose.yaml up --detach
#   target/release/winddown-stack delete STACK.yaml --detach
#
# The workers allow only `none` and `http`, and reach only what a container can reach.
# `docker compose --file config/compose.yaml down --volumes` removes it all.
services:
  store:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${PGPASSWORD:?choose a password for the store}
    ports:
      - 127.0.0.1:${STORE_PORT:-5440}:5432
    volumes:
      - store:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 1s
      retries: 120

  worker:
    # Debian with certificate authorities. Its C library must be as new as the one that built the program.
    image: buildpack-deps:stable-curl
    command: [winddown-stack, worker]
    user: nobody
    environment:
      WINDDOWN_STORE: postgres://postgres@store/postgres
      PGPASSWORD: ${PGPASSWORD}
    volumes:
      - ${STACK_PROGRAM:-../target/release/winddown-stack}:/usr/local/bin/winddown-stack:ro
    depends_on:
      store:
        condition: service_healthy
    deploy:
      replicas: 3
    restart: on-failure

volumes:
  store:
