# The image that the Containerfile builds. Push it where the cluster can pull it.
image: operator-chaos:dev
imagePullPolicy: IfNotPresent
imagePullSecrets: []
# 0 leaves the user to the image, or to OpenShift.
runAsUser: 65532

controller:
  # One leads. The others answer the webhook, and take over if it dies.
  replicas: 1
  # How many experiments and scans run at once.
  maxConcurrent: 25
  # Protected namespaces that runs may change. kube-system is never lifted.
  allowNamespaces: []
  # The only names of ServiceAccounts that the controller may act as, besides operator-chaos and operator-chaos-cleaner. Empty is any.
  serviceAccountNames: []
  # Leaves out the admission policy, which needs Kubernetes 1.30. Whoever may create a run can then act as any ServiceAccount of its namespace.
  allowAnyAccount: false
  # The only servers that a RemoteCluster may name, such as "*.clusters.example" or "api.example:6443". Empty is none, and "*" is any.
  remoteServers: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []

webhook:
  enabled: true

dashboard:
  # It acts with each caller's token, and has no rights of its own.
  enabled: true
  replicas: 1
  # A kubernetes.io/tls Secret in operator-chaos-system. Without one, the dashboard
  # listens on its pod's loopback address, which only kubectl port-forward reaches.
  tlsSecret: ""
  # Opens the Service without TLS, for an Ingress or another proxy that does TLS.
  allowPlainHTTP: false
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []

cleaner:
  # The rights with which faults that the command line left behind are ended. Empty grants none.
  clusterRole: admin

agent:
  # A privileged DaemonSet, for faults that the API cannot cause. See docs/agent.md.
  enabled: false
  # The container runtime's socket on the nodes, by a path without links: /run, not /var/run.
  criSocket: /run/containerd/containerd.sock
  resources:
    requests: {cpu: 10m, memory: 48Mi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
