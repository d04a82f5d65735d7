# Lets Istio ambient reach the pod. List it under a variant's `components`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [authorization-policy.yaml]
patches:
  - target: { kind: NetworkPolicy, name: inventory }
    path: network-policy.yaml
