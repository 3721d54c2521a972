# Reads a stopped Apache broker's store into the volume of the first replica of the cluster `demo`.
# Apply it before that cluster exists. See docs/migration.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data-demo-broker-0-0
  labels:
    rocketmq.gantry.dev/cluster: demo
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi # As the cluster's spec.brokers.storage.size.
---
apiVersion: batch/v1
kind: Job
metadata:
  name: import-demo-broker-0
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: import
          image: gantry:dev # The brokers' image.
          command: [gantry, import, /apache/store, --to, /var/lib/gantry/store]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: apache, mountPath: /apache, readOnly: true}
            - {name: data, mountPath: /var/lib/gantry}
      volumes:
        - name: apache
          persistentVolumeClaim: {claimName: apache-store, readOnly: true} # The Apache master's claim.
        - name: data
          persistentVolumeClaim: {claimName: data-demo-broker-0-0}
