apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "hopward.metadata" . | nindent 2 }}
automountServiceAccountToken: false
