publicUrl: https://inventory.retail.svc
listen: { host: 0.0.0.0, port: 8443 }
admin: { host: 0.0.0.0, port: 9090 }
tls: { cert: /etc/hopward/tls/tls.crt, key: /etc/hopward/tls/tls.key }
trustDomains:
  corp.example: { bundle: /etc/hopward/bundle/ca.crt }
upstreams:
  retail/inventory: { url: "http://127.0.0.1:9001/a2a", path: / }
outbound:
  retail/inventory:
    port: 8444
    tls: { cert: /etc/hopward/identity/tls.crt, key: /etc/hopward/identity/tls.key }
peers:
  retail/ledger: { url: https://ledger.retail.svc, tls: { ca: /etc/hopward/bundle/ca.crt } }
policies: /etc/hopward/policies
keys: /etc/hopward/keys/keys.json
dataDir: /var/lib/hopward
store: { url: "${STORE_URL}", password: "${STORE_PASSWORD}", ca: /etc/hopward/store/ca.crt }
shutdown: { delay: 5s, timeout: 25s }
