# Two Heat stacks, the application before the network that it stands on.
#
# This Heat has no authentication. For one behind Keystone, replace `endpoint` with `cloud: NAME`
# (from clouds.yaml) or `connection: NAME`, or leave it out and source an openrc file.
# For a stack with many child stacks, `winddown-stack import heat STACK` writes a better file.
name: shop-${env}
parameters:
  env: { default: staging }
  heat: { default: "http://127.0.0.1:8004/v1/admin" }
resources:
  application:
    type: heat-stack
    endpoint: ${heat}
    stack: shop-${env}
    timeout: 1h
    depends_on: network
  network:
    type: heat-stack
    endpoint: ${heat}
    stack: shop-${env}-network
