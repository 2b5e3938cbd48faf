{{- if .Values.httpRoute.enabled }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "gateway.metadata" (list . "edge" "") | nindent 2 }}
spec:
  parentRefs: {{ toJson .Values.httpRoute.parentRefs }}
  {{- with .Values.httpRoute.hostnames }}
  hostnames: {{ include "gateway.hosts" (list $ .) }}
  {{- end }}
  rules:
  - backendRefs:
    - {name: {{ include "gateway.name" . }}, port: {{ empty .Values.edge.tlsSecret | ternary 80 443 }}}
{{- end }}
