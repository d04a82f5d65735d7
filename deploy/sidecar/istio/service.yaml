apiVersion: v1
kind: Service
metadata: { name: inventory }
spec:
  selector: { app.kubernetes.io/name: inventory }
  # On a port that Istio takes for TCP, it would leave the caller's own identity header in place.
  ports: [{ name: http, appProtocol: http, port: 80, targetPort: calls }]
