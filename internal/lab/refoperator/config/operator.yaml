# The reference operator for all namespaces, as a lab runs it. The CRD is ../crd.yaml.
apiVersion: v1
kind: ServiceAccount
metadata: {name: webapp-operator, namespace: webapp-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: webapp-operator}
rules:
  - {apiGroups: [demo.operatorchaos.io], resources: [webapps], verbs: [get, list, watch, patch]}
  - {apiGroups: [demo.operatorchaos.io], resources: [webapps/status], verbs: [patch]}
  # An owner reference with blockOwnerDeletion needs this where owners' rights are enforced.
  - {apiGroups: [demo.operatorchaos.io], resources: [webapps/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [services/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [configmaps, secrets, services], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], verbs: [create]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: webapp-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: webapp-operator}
subjects: [{kind: ServiceAccount, name: webapp-operator, namespace: webapp-system}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: webapp-operator, namespace: webapp-system}
spec:
  selector:
    matchLabels: {app: webapp-operator}
  template:
    metadata:
      labels: {app: webapp-operator}
    spec:
      serviceAccountName: webapp-operator
      containers:
        - name: manager
          image: webapp-operator:1
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
