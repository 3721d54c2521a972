apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "gantry.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "gantry.selector" . | nindent 6 }}
