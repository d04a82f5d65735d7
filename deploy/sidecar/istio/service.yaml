apiVersion: v1
kind: Service
metadata: { name: inventory }
spec:
  selector: { app.kubernetes.io/name: inventory }
  # On a port that Istio takes for TCP, it would leave the caller's own identity header in place.
  # With http2 it takes HTTP/1.1 and gRPC alike, and forwards both as HTTP/2.
  ports: [{ name: http, appProtocol: http2, port: 80, targetPort: calls }]
