apiVersion: v1
kind: Service
metadata: { name: inventory }
spec:
  selector: { app.kubernetes.io/name: inventory }
  ports: [{ name: https, port: 443, targetPort: calls }]
