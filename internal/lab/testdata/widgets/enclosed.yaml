# A Deployment that uses all that a kubelet offers, with a certificate from cert-manager.
apiVersion: v1
kind: Service
metadata: {name: webhooks, namespace: widgets}
spec:
  selector: {app: widgets}
  ports: [{port: 443, targetPort: webhooks}]
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: selfsigned, namespace: widgets}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: serving, namespace: widgets}
spec: {secretName: serving, dnsNames: [webhooks.widgets.svc], issuerRef: {name: selfsigned}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: widgets}
data: {COLOUR: blue, SHAPE: round}
---
apiVersion: v1
kind: Secret
metadata: {name: credentials, namespace: widgets}
stringData: {password: correct-horse}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: metrics, namespace: widgets}
---
# This conversion is needed before the operator runs.
apiVersion: example.com/v1beta1
kind: Widget
metadata: {name: installed, namespace: widgets}
spec: {}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: dashboard, namespace: widgets}
spec:
  selector: {matchLabels: {app: dashboard}}
  template:
    metadata: {labels: {app: dashboard}}
    spec: {containers: [{name: dashboard, image: dashboard, fieldOfTheFuture: true}]}
---
apiVersion: v1
kind: Service
metadata: {name: dashboard, namespace: widgets}
spec:
  selector: {app: dashboard}
  ports: [{port: 443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: dashboard}
webhooks:
  - name: dashboard.example.com
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: widgets, name: dashboard}
    rules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v1], resources: [widgets]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: widgets, namespace: widgets}
spec:
  replicas: 3
  selector: {matchLabels: {app: widgets}}
  template:
    metadata: {labels: {app: widgets}}
    spec:
      serviceAccountName: manager
      containers:
        - {name: rbac-proxy, image: proxy}
        - name: operator
          image: widgets
          command: [/widgets, --leader-elect]
          args: [--health=:8081, --note=$(GREETING) for $$(COLOUR) and $(UNKNOWN)]
          ports: [{name: webhooks, containerPort: 9443}]
          readinessProbe: {httpGet: {path: /readyz, port: 8081}}
          resources: {limits: {cpu: 1500m, memory: 128Mi}}
          envFrom:
            - {configMapRef: {name: settings}}
            - {secretRef: {name: absent, optional: true}}
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
            - {name: CORES, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
            - {name: MEBIBYTES, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: credentials, key: password}}}
            - {name: GREETING, value: $(COLOUR) and $(SHAPE)}
          volumeMounts:
            - {name: serving, mountPath: /tmp/k8s-webhook-server/serving-certs}
            - {name: settings, mountPath: /etc/widgets}
            - {name: settings, mountPath: /colour.txt, subPath: COLOUR}
            - {name: mixed, mountPath: /var/run/widgets}
            - {name: scratch, mountPath: /scratch}
      volumes:
        - {name: serving, secret: {secretName: serving}}
        - {name: settings, configMap: {name: settings}}
        - {name: scratch, emptyDir: {}}
        - name: mixed
          projected:
            sources:
              - secret: {name: credentials, items: [{key: password, path: db/password}]}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
