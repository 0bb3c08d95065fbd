apiVersion: apps/v1
kind: Deployment
metadata:
  name: operator-chaos-controller
  namespace: operator-chaos-system
  labels:
    app.kubernetes.io/name: operator-chaos
    app.kubernetes.io/component: controller
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/name: operator-chaos
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: operator-chaos
        app.kubernetes.io/component: controller
    spec:
      serviceAccountName: operator-chaos-controller
      # Time to revert what is in flight.
      terminationGracePeriodSeconds: 120
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.controller.nodeSelector }}
      tolerations: {{ toJson .Values.controller.tolerations }}
      securityContext:
        runAsNonRoot: true
        {{- with .Values.runAsUser }}
        runAsUser: {{ toJson . }}
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: {{ toJson .Values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - controller
            - start
            - --metrics-addr=:8080
            - --health-addr=:8081
            - --max-concurrent={{ .Values.controller.maxConcurrent }}
            - --clean-as=operator-chaos-cleaner
            {{- if .Values.webhook.enabled }}
            - --webhook-addr=:9443
            {{- end }}
            {{- if .Values.controller.allowAnyAccount }}
            - --allow-any-account
            {{- end }}
            {{- range .Values.controller.allowNamespaces }}
            - {{ toJson (print "--allow-namespace=" .) }}
            {{- end }}
            {{- range .Values.controller.remoteServers }}
            - {{ toJson (print "--remote-server=" .) }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
            - {name: webhook, containerPort: 9443}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.controller.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: operator-chaos-controller
  namespace: operator-chaos-system
  labels:
    app.kubernetes.io/name: operator-chaos
    app.kubernetes.io/component: controller
spec:
  selector:
    app.kubernetes.io/name: operator-chaos
    app.kubernetes.io/component: controller
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
    - {name: webhook, port: 443, targetPort: webhook}
