apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: retail
resources: [../base, service.yaml, peer-authentication.yaml]
components: [../ambient]
patches: [{ path: pod.yaml }]
configMapGenerator: [{ name: inventory-hopward, files: [gateway.yaml] }]
images:
  - { name: agent, newName: registry.example.com/inventory, newTag: 1.0.0 }
  - { name: hopward, newName: registry.example.com/hopward, newTag: 0.2.0 }
