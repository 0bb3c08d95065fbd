apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: widgets
webhooks:
  - name: widgets.example.com
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: widgets, name: webhooks, path: /admit}
    rules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v1], resources: [widgets]}]
