apiVersion: apps/v1
kind: Deployment
metadata: { name: inventory }
spec:
  template:
    spec:
      containers:
        - name: hopward
          volumeMounts:
            - { name: tls, mountPath: /etc/hopward/tls, readOnly: true }
            - { name: identity, mountPath: /etc/hopward/identity, readOnly: true }
            - { name: bundle, mountPath: /etc/hopward/bundle, readOnly: true }
      volumes:
        - { name: tls, secret: { secretName: inventory-hopward-tls, defaultMode: 0440 } }
        - { name: identity, secret: { secretName: inventory-identity, defaultMode: 0440 } }
        - { name: bundle, configMap: { name: corp-bundle } }
