# Shrinks the ResourceGroup `nodes` of the Heat stack `openshift`, four members at a time:
#
#     winddown-stack delete heat-shrink.yaml --param to=5
#
# The group's `count` must be a parameter of the stack. The stack itself stays.
name: openshift-shrink
parameters:
  to: { default: 5 }
  heat: { default: "http://127.0.0.1:8004/v1/admin" }
resources:
  surplus-nodes:
    type: heat-group
    endpoint: ${heat}
    stack: openshift
    group: nodes
    to: ${to}
    step: 4
    timeout: 2h
