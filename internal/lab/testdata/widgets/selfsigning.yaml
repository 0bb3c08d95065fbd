# A Deployment whose operator fills its own certificate's Secret, and patches its own webhooks. Tests replace WEBHOOK_PORT.
apiVersion: v1
kind: Service
metadata: {name: webhooks, namespace: widgets}
spec:
  selector: {app: widgets}
  ports: [{port: 443, targetPort: WEBHOOK_PORT}]
---
apiVersion: v1
kind: Secret
metadata: {name: serving, namespace: widgets}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: widgets-admin}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: manager, namespace: widgets}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: widgets, namespace: widgets}
spec:
  selector: {matchLabels: {app: widgets}}
  template:
    metadata: {labels: {app: widgets}}
    spec:
      serviceAccountName: manager
      containers:
        - name: operator
          image: widgets
          args: [--leader-elect, --self-sign, --cert-dir=/certs, --webhook-port=WEBHOOK_PORT, --namespace=shop]
          volumeMounts: [{name: serving, mountPath: /certs}]
      volumes: [{name: serving, secret: {secretName: serving}}]
---
# The operator never gives this conversion its caBundle, and nothing ever calls it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: widgets, name: webhooks}}}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
