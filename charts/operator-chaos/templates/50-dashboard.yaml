{{- if .Values.dashboard.enabled }}
{{- $exposed := or .Values.dashboard.tlsSecret .Values.dashboard.allowPlainHTTP }}
# It is bound to no Role. The pod's token is mounted only for the cluster's address and certificate, and is never sent.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: operator-chaos-dashboard
  namespace: operator-chaos-system
  labels:
    app.kubernetes.io/name: operator-chaos
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: operator-chaos-dashboard
  namespace: operator-chaos-system
  labels:
    app.kubernetes.io/name: operator-chaos
    app.kubernetes.io/component: dashboard
spec:
  replicas: {{ .Values.dashboard.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/name: operator-chaos
      app.kubernetes.io/component: dashboard
  template:
    metadata:
      labels:
        app.kubernetes.io/name: operator-chaos
        app.kubernetes.io/component: dashboard
    spec:
      serviceAccountName: operator-chaos-dashboard
      # Time to finish a restore.
      terminationGracePeriodSeconds: 120
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.dashboard.nodeSelector }}
      tolerations: {{ toJson .Values.dashboard.tolerations }}
      securityContext:
        runAsNonRoot: true
        {{- with .Values.runAsUser }}
        runAsUser: {{ toJson . }}
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: dashboard
          image: {{ toJson .Values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - dashboard
            - --auth=token
            - --listen={{ if not $exposed }}127.0.0.1{{ end }}:8080
            - --history=false
            {{- if .Values.dashboard.tlsSecret }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- else if $exposed }}
            - --allow-plain-http
            {{- end }}
            {{- range .Values.controller.allowNamespaces }}
            - {{ toJson (print "--allow-namespace=" .) }}
            {{- end }}
          ports:
            - {name: web, containerPort: 8080}
          {{- /* The kubelet cannot probe a pod's loopback address. */}}
          {{- if $exposed }}
          readinessProbe:
            httpGet: {path: /healthz, port: web, scheme: {{ if .Values.dashboard.tlsSecret }}HTTPS{{ else }}HTTP{{ end }}}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- end }}
          resources: {{ toJson .Values.dashboard.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- with .Values.dashboard.tlsSecret }}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ toJson . }}}
          {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: operator-chaos-dashboard
  namespace: operator-chaos-system
  labels:
    app.kubernetes.io/name: operator-chaos
    app.kubernetes.io/component: dashboard
spec:
  selector:
    app.kubernetes.io/name: operator-chaos
    app.kubernetes.io/component: dashboard
  ports:
    - {name: web, port: 8080, targetPort: web}
{{- end }}
