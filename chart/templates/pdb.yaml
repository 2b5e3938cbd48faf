{{- $replicated := and .Values.broker.enabled (gt (int .Values.broker.replicas) 1) }}
{{- if .Values.podDisruptionBudget.enabled }}
{{- range $component := ternary (list "edge" "broker") (list "edge") $replicated }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "gateway.metadata" (list $ $component (print "-" $component)) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "gateway.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
