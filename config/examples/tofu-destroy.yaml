# OpenTofu keeps its own graph, so it is one node here: after the service stops, and before its
# plugin cache goes. With no probe, the destroy is reported as unverified.
name: preview
resources:
  service:
    type: docker-container
    name: preview-app
    depends_on: [infrastructure]
  infrastructure:
    type: command
    delete: [tofu, -chdir=infrastructure, destroy, -auto-approve, -input=false, -no-color]
    timeout: 1h
    depends_on: [plugins]
  plugins:
    type: path
    path: infrastructure/.terraform/providers
