publicUrl: http://inventory.retail.svc
listen: { host: 0.0.0.0, port: 8443 }
admin: { host: 0.0.0.0, port: 9090 }
mesh: { header: xfcc, from: [127.0.0.6], trustDomains: [cluster.local] }
upstreams:
  retail/inventory: { url: "http://127.0.0.1:9001/a2a", path: / }
# Envoy adds the pod's identity and mutual TLS to these calls. It has port 15001 for itself.
outbound:
  retail/inventory: { port: 8444 }
peers:
  retail/ledger: { url: http://ledger.retail.svc, unsafePlaintext: true }
policies: /etc/hopward/policies
keys: /etc/hopward/keys/keys.json
dataDir: /var/lib/hopward
store: { url: "${STORE_URL}", password: "${STORE_PASSWORD}", ca: /etc/hopward/store/ca.crt }
shutdown: { delay: 5s, timeout: 25s }
