# Keeps the agent's port shut even if the agent listens on every address by mistake.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: inventory }
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: inventory }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 8443 }]
    - ports: [{ port: 9090 }]
      from: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } } }]
