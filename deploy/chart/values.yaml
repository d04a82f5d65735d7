# docs/ingress.md walks through these.

image:
  repository: "" # Required: where you pushed the image.
  tag: "" # Default: the chart's appVersion.
  digest: "" # Takes the place of the tag.
  pullSecrets: []

# More than one needs store.url and keys.secret.
replicas: 1

# The rest of gateway.yaml: publicUrl (required), upstreams, issuers, limits and so on.
# It lands in a ConfigMap, so write a secret as ${NAME} and supply it under env.
config: {}

policies:
  configMap: "" # Required. Each key is a policy file.

tls:
  secret: "" # With tls.crt and tls.key. Required, unless config has mesh or workloadApi.

# Each domain's bundle, as in corp.example: { configMap: corp-bundle, key: ca.crt }
trustDomains: {}

keys:
  secret: "" # With keys.json. Default: generated on the volume.

store:
  url: "" # Valkey or Redis. Default: the embedded store, on a volume.
  cluster: false # url is a node of a Cluster.
  sentinel:
    name: "" # Of the primary. With it, url is a Sentinel.
    username: ""
    passwordSecret: "" # With password, for the Sentinels.
  nodes: [] # More Sentinels or Cluster nodes, as host:port.
  username: ""
  passwordSecret: "" # With password.
  caSecret: "" # With ca.crt.
  clientSecret: "" # With tls.crt and tls.key.
  prefix: ""
  retention: ""
  unsafePlaintext: false

# The embedded store's volume. It outlives the release.
persistence:
  size: 5Gi
  storageClass: ""
  existingClaim: ""

shutdown:
  delaySeconds: 5
  timeoutSeconds: 25

service:
  type: ClusterIP
  port: 443
  annotations: {}

# Both kinds pass TLS through, for the host of config.publicUrl.
route:
  kind: None # Or TLSRoute, or Ingress.
  apiVersion: gateway.networking.k8s.io/v1 # TLSRoute: v1alpha2 before Gateway API 1.5.
  parentRefs: [] # TLSRoute: a listener with tls.mode Passthrough.
  className: "" # Ingress: a class of ingress-nginx.

networkPolicy:
  enabled: true
  callers: [] # Peers that may call. Default: any.
  monitors: [] # Peers that may read metrics. Default: none.
  egress: [] # If set, the gateway reaches only these and DNS.
  # Also opens Istio ambient's tunnel to those peers, admits its probes, and adds an AuthorizationPolicy.
  # auto: if config.mesh.header is xfcc and the cluster has Istio, or podLabels has istio.io/dataplane-mode: ambient.
  istioAmbient: auto # Or true, or false.
  # Under ambient, the identities of monitors that are selected by label.
  # monitorPrincipals: [cluster.local/ns/monitoring/sa/prometheus]

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

resources:
  requests: { cpu: 250m, memory: 256Mi }
  limits: { memory: 1Gi }

env: []
volumes: []
volumeMounts: []
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
