# A NetworkPolicy cannot see which port a tunnel leads to, so this keeps the agent's and the admin port shut.
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: { name: inventory }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: inventory }
  action: DENY
  rules:
    - to: [{ operation: { notPorts: ["8443", "9090"] } }]
    - to: [{ operation: { ports: ["9090"] } }]
      from: [{ source: { notNamespaces: [monitoring] } }]
