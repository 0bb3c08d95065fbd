# Scans WebApp/web in the namespace shop every night, and writes the HTML report two hours later.
# The namespace shop-chaos holds the jobs, the backups and the results.
apiVersion: v1
kind: Namespace
metadata:
  name: shop-chaos
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: scan, namespace: shop-chaos}
---
# This Role amounts to administering shop. If you grant fewer kinds, the scan lists the ones that it could not search.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: operator-chaos-scan, namespace: shop}
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch, create, update, patch, delete]
  # These verbs are needed to restore a Role or a RoleBinding that grants more than the rules above.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, clusterroles]
    verbs: [escalate, bind]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: operator-chaos-scan, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: operator-chaos-scan}
subjects: [{kind: ServiceAccount, name: scan, namespace: shop-chaos}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: backups, namespace: shop-chaos}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, get, list, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, get, list, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: backups, namespace: shop-chaos}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: backups}
subjects: [{kind: ServiceAccount, name: scan, namespace: shop-chaos}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: results, namespace: shop-chaos}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: scan, namespace: shop-chaos}
spec:
  schedule: "17 2 * * *"
  concurrencyPolicy: Forbid
  # A missed nightly run is skipped, so that it does not start during the day.
  startingDeadlineSeconds: 1800
  jobTemplate:
    spec:
      # A failing verdict is not retried. A pod that was killed or evicted is retried, so that clean runs at once.
      backoffLimit: 1
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {containerName: scan, operator: In, values: [1, 2]}
      template:
        spec:
          serviceAccountName: scan
          restartPolicy: Never
          # This leaves time to revert the faults after SIGTERM.
          terminationGracePeriodSeconds: 120
          securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
          initContainers:
            - name: clean
              image: operator-chaos:dev
              args: [clean, --namespace=shop, --backup-namespace=shop-chaos]
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          containers:
            - name: scan
              image: operator-chaos:dev
              args:
                - scan
                - WebApp/web
                - --namespace=shop
                - --backup-namespace=shop-chaos
                - --allow-dangerous
                - --suite-timeout=55m
                - --report-dir=/results/runs
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
              volumeMounts: [{name: results, mountPath: /results}]
          volumes: [{name: results, persistentVolumeClaim: {claimName: results}}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report, namespace: shop-chaos}
spec:
  schedule: "17 4 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      template:
        spec:
          automountServiceAccountToken: false
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: report
              image: operator-chaos:dev
              args: [report, /results/runs, --format=html, --output=/results/index.html]
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
              volumeMounts: [{name: results, mountPath: /results}]
          volumes: [{name: results, persistentVolumeClaim: {claimName: results}}]
