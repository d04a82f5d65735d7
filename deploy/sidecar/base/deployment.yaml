apiVersion: v1
kind: ServiceAccount
metadata: { name: inventory }
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: inventory }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: inventory }
  template:
    metadata:
      labels: { app.kubernetes.io/name: inventory }
    spec:
      serviceAccountName: inventory
      # The agent gets no API token to ask for the Secrets with, and cannot see the gateway's process.
      automountServiceAccountToken: false
      shareProcessNamespace: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: agent
          image: agent
          # However your agent is told: it must listen on loopback only.
          env:
            - { name: HOST, value: 127.0.0.1 }
            - { name: PORT, value: "9001" }
            # It calls others through the gateway's outbound listener, with no credential.
            - { name: LEDGER_URL, value: "http://127.0.0.1:8444/agents/retail/ledger/" }
            # Its image runs it under OpenTelemetry's auto-instrumentation, whose baggage ties each call to its chain.
            - { name: OTEL_PROPAGATORS, value: "tracecontext,baggage" }
          # Outlasts the gateway's shutdown delay and timeout, so that calls under way can finish.
          lifecycle: { preStop: { sleep: { seconds: 30 } } }
          securityContext:
            runAsUser: 10001
            runAsGroup: 10001
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
        - name: hopward
          image: hopward
          args: [serve, --config, /etc/hopward/config/gateway.yaml]
          env:
            - { name: STORE_URL, valueFrom: { secretKeyRef: { name: hopward-store, key: url } } }
            - { name: STORE_PASSWORD, valueFrom: { secretKeyRef: { name: hopward-store, key: password } } }
          ports:
            - { name: calls, containerPort: 8443 }
            - { name: admin, containerPort: 9090 }
          startupProbe: { httpGet: { path: /healthz, port: admin }, periodSeconds: 2, failureThreshold: 45 }
          livenessProbe: { httpGet: { path: /healthz, port: admin }, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe: { httpGet: { path: /readyz, port: admin }, periodSeconds: 5, timeoutSeconds: 3 }
          resources:
            requests: { cpu: 100m, memory: 192Mi }
            limits: { memory: 1Gi }
          securityContext:
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # Mount none of these in the agent's container.
          volumeMounts:
            - { name: config, mountPath: /etc/hopward/config, readOnly: true }
            - { name: policies, mountPath: /etc/hopward/policies, readOnly: true }
            - { name: keys, mountPath: /etc/hopward/keys, readOnly: true }
            - { name: store, mountPath: /etc/hopward/store, readOnly: true }
            - { name: data, mountPath: /var/lib/hopward }
            - { name: api-access, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true }
      volumes:
        - { name: config, configMap: { name: inventory-hopward } }
        - { name: policies, configMap: { name: hopward-policies } }
        - { name: keys, secret: { secretName: hopward-keys, defaultMode: 0440 } }
        - { name: store, secret: { secretName: hopward-store, items: [{ key: ca.crt, path: ca.crt }] } }
        # It holds the audit log's head, so that the hash chain goes on when the container restarts.
        - { name: data, emptyDir: {} }
        # For an issuer with `profile: kubernetes`, whose keys come from the API server.
        - name: api-access
          projected:
            sources:
              - serviceAccountToken: { path: token, expirationSeconds: 3600 }
              - configMap: { name: kube-root-ca.crt, items: [{ key: ca.crt, path: ca.crt }] }
