apiVersion: v1
kind: ServiceAccount
metadata:
  name: operator-chaos-controller
  namespace: operator-chaos-system
  labels:
    app.kubernetes.io/name: operator-chaos
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: operator-chaos-controller
  labels:
    app.kubernetes.io/name: operator-chaos
rules:
  - apiGroups: [chaos.operatorchaos.io]
    resources: [chaosexperiments, workflows, scans, statuschecks, schedules, remoteclusters]
    verbs: [get, list, watch]
  - apiGroups: [chaos.operatorchaos.io]
    resources: [chaosexperiments/status, workflows/status, scans/status, statuschecks/status, schedules/status, remoteclusters/status]
    verbs: [update]
  - apiGroups: [chaos.operatorchaos.io]
    resources: [chaosexperiments, workflows, scans]
    verbs: [create, patch, delete]
  # To release the finalizer from a check that was created with it.
  - apiGroups: [chaos.operatorchaos.io]
    resources: [statuschecks]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # With use, the admission policy lets the controller create a Schedule's runs.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, use]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [operator-chaos-accounts]
    verbs: [get]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [impersonate]
    {{- with .Values.controller.serviceAccountNames }}
    resourceNames:
      - operator-chaos
      - operator-chaos-cleaner
      {{- range . }}
      - {{ toJson . }}
      {{- end }}
    {{- end }}
  {{- if .Values.webhook.enabled }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [operator-chaos]
    verbs: [get, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: operator-chaos-controller
  labels:
    app.kubernetes.io/name: operator-chaos
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: operator-chaos-controller}
subjects:
  - {kind: ServiceAccount, name: operator-chaos-controller, namespace: operator-chaos-system}
---
# The journals, their Leases, the leader's Lease and the webhook's certificate.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: operator-chaos-controller
  namespace: operator-chaos-system
  labels:
    app.kubernetes.io/name: operator-chaos
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, get, list, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, get, list, update, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: operator-chaos-controller
  namespace: operator-chaos-system
  labels:
    app.kubernetes.io/name: operator-chaos
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: operator-chaos-controller}
subjects:
  - {kind: ServiceAccount, name: operator-chaos-controller, namespace: operator-chaos-system}
---
# Lets `run --in-cluster` tell anyone that no controller is running.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: operator-chaos-leader-reader
  namespace: operator-chaos-system
  labels:
    app.kubernetes.io/name: operator-chaos
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [operator-chaos-controller]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: operator-chaos-leader-reader
  namespace: operator-chaos-system
  labels:
    app.kubernetes.io/name: operator-chaos
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: operator-chaos-leader-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
---
# Its holder must also be able to act as a run's ServiceAccount, as edit and admin can.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: operator-chaos-editor
  labels:
    app.kubernetes.io/name: operator-chaos
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [chaos.operatorchaos.io]
    resources: [chaosexperiments, workflows, scans, statuschecks, schedules, remoteclusters]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# Not part of view, because a spec's parameters may hold a Secret's value.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: operator-chaos-viewer
  labels:
    app.kubernetes.io/name: operator-chaos
rules:
  - apiGroups: [chaos.operatorchaos.io]
    resources: [chaosexperiments, workflows, scans, statuschecks, schedules, remoteclusters]
    verbs: [get, list, watch]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: operator-chaos-cleaner
  namespace: operator-chaos-system
  labels:
    app.kubernetes.io/name: operator-chaos
automountServiceAccountToken: false
{{- with .Values.cleaner.clusterRole }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: operator-chaos-cleaner
  labels:
    app.kubernetes.io/name: operator-chaos
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ toJson . }}}
subjects:
  - {kind: ServiceAccount, name: operator-chaos-cleaner, namespace: operator-chaos-system}
{{- end }}
