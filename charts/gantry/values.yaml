# The image of the operator, and of every cluster that names none. `make image` builds gantry:dev.
image:
  repository: gantry
  tag: dev
  pullPolicy: IfNotPresent
# For the operator's pods only. A cluster has its own spec.imagePullSecrets.
imagePullSecrets: []

# They run on different nodes. One reconciles, and all re-point addresses after a failover.
replicas: 2
logLevel: info
# text or json
logFormat: text
# Confines the operator, and its rights, to these namespaces. Empty is all of them.
watchNamespaces: []

crds:
  # Set to false if you apply crds/ yourself. Uninstalling never removes them.
  install: true

resources:
  requests: {cpu: 25m, memory: 64Mi}
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podSecurityContext: {}
