apiVersion: apps/v1
kind: Deployment
metadata: { name: inventory }
spec:
  template:
    metadata:
      labels: { sidecar.istio.io/inject: "true" }
      annotations:
        # Envoy stays for as long as the gateway drains.
        proxy.istio.io/config: "terminationDrainDuration: 30s"
