apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: { name: inventory }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: inventory }
  mtls: { mode: STRICT }
