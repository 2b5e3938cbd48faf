{{- if .Values.httpRoute.enabled }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "gateway.metadata" (list . "edge" "") | nindent 2 }}
spec:
  # The defaults are written out, because a tool that compares manifests could see them as drift.
  parentRefs:
  {{- range .Values.httpRoute.parentRefs }}
  - {{ include "gateway.overlay" (list (dict "group" "gateway.networking.k8s.io" "kind" "Gateway") .) }}
  {{- end }}
  {{- with .Values.httpRoute.hostnames }}
  hostnames: {{ include "gateway.hosts" (list $ .) }}
  {{- end }}
  rules:
  - matches:
    - path: {type: PathPrefix, value: /}
    backendRefs:
    - group: ""
      kind: Service
      name: {{ include "gateway.name" . }}
      port: {{ empty .Values.edge.tlsSecret | ternary 80 443 }}
      weight: 1
{{- end }}
