{{- include "hopward.checks" . }}
{{- $v := .Values }}
{{- $files := include "hopward.files" . | fromYaml }}
{{- $apiAccess := include "hopward.needsApiAccess" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "hopward.metadata" . | nindent 2 }}
spec:
  replicas: {{ $v.replicas }}
  {{- if $v.store.url }}
  strategy: { type: RollingUpdate, rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } }
  {{- else }}
  # One pod at a time holds the embedded store.
  strategy: { type: Recreate }
  {{- end }}
  selector:
    matchLabels:
      {{- include "hopward.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "hopward.selector" . | fromYaml) $v.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- /* gateway.yaml is read at start-up only. */}}
        {{- merge (dict "checksum/config" (include "hopward.gateway" . | sha256sum)) $v.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "hopward.name" . }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add $v.shutdown.delaySeconds $v.shutdown.timeoutSeconds 10 }}
      imagePullSecrets: {{ toJson $v.image.pullSecrets }}
      nodeSelector: {{ toJson $v.nodeSelector }}
      tolerations: {{ toJson $v.tolerations }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "hopward.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: hopward
          {{- if $v.image.digest }}
          image: {{ printf "%s@%s" $v.image.repository $v.image.digest | quote }}
          {{- else }}
          image: {{ printf "%s:%s" $v.image.repository ($v.image.tag | default .Chart.AppVersion) | quote }}
          {{- end }}
          args: [serve, --config, /etc/hopward/config/gateway.yaml]
          env:
            {{- with $v.store.passwordSecret }}
            - name: HOPWARD_STORE_PASSWORD
              valueFrom: { secretKeyRef: { name: {{ quote . }}, key: password } }
            {{- end }}
            {{- with $v.store.sentinel.passwordSecret }}
            - name: HOPWARD_SENTINEL_PASSWORD
              valueFrom: { secretKeyRef: { name: {{ quote . }}, key: password } }
            {{- end }}
            {{- range $v.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: calls, containerPort: 8443 }
            - { name: admin, containerPort: 9090 }
          # Start-up may wait a minute for the Workload API.
          startupProbe: { httpGet: { path: /healthz, port: admin }, periodSeconds: 2, failureThreshold: 45 }
          livenessProbe: { httpGet: { path: /healthz, port: admin }, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe: { httpGet: { path: /readyz, port: admin }, periodSeconds: 5, timeoutSeconds: 3 }
          resources: {{ toJson $v.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            {{- range $name, $_ := $files }}
            - { name: {{ $name }}, mountPath: /etc/hopward/{{ $name }}, readOnly: true }
            {{- end }}
            - { name: data, mountPath: /var/lib/hopward }
            {{- if $apiAccess }}
            - { name: api-access, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true }
            {{- end }}
            {{- range $v.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- range $name, $source := $files }}
        - {{ set $source "name" $name | toJson }}
        {{- end }}
        {{- if $v.store.url }}
        # It holds the audit log's head, so that the hash chain goes on when the container restarts.
        - { name: data, emptyDir: {} }
        {{- else }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ with $v.persistence.existingClaim }}{{ quote . }}{{ else }}{{ include "hopward.name" . }}{{ end }}
        {{- end }}
        {{- if $apiAccess }}
        - name: api-access
          projected:
            sources:
              - serviceAccountToken: { path: token, expirationSeconds: 3600 }
              - configMap: { name: kube-root-ca.crt, items: [{ key: ca.crt, path: ca.crt }] }
        {{- end }}
        {{- range $v.volumes }}
        - {{ toJson . }}
        {{- end }}
