name: fixture
targets:
  cloud: { concurrency: 1 }
resources:
  servers:
    count: 2
    type: command
    host: fixture
    directory: /
    target: cloud
    delete: [remove, "servers/%index%"]
    depends_on: ports
  ports:
    count: 2
    type: command
    host: fixture
    directory: /
    target: cloud
    delete: [remove, "ports/%index%"]
    depends_on: network
  network: { type: command, host: fixture, directory: /, delete: [remove, network], depends_on: marker }
  marker: { type: none }
  backups: { type: command, host: fixture, directory: /, delete: [remove, backups], deletion_policy: retain }
