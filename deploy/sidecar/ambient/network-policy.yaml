# Ambient carries every connection between pods in a tunnel to this port.
- op: add
  path: /spec/ingress/-
  value:
    ports: [{ port: 15008 }]
# Under ambient, the kubelet's probes come from these addresses.
- op: add
  path: /spec/ingress/-
  value:
    ports: [{ port: 9090 }]
    from:
      - ipBlock: { cidr: 169.254.7.127/32 }
      - ipBlock: { cidr: "fd16:9254:7127:1337:ffff:ffff:ffff:ffff/128" }
