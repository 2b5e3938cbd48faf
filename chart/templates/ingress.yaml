{{- with .Values.ingress }}
{{- if .enabled }}
{{- $hosts := include "gateway.hosts" (list $ .hosts) | fromJsonArray }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "gateway.metadata" (list $ "edge" "") | nindent 2 }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
  - {hosts: {{ toJson $hosts }}, secretName: {{ quote .tlsSecret }}}
  {{- end }}
  rules:
  {{- range $hosts }}
  - host: {{ quote . }}
    http:
      paths:
      - path: /
        pathType: Prefix
        backend:
          service: {name: {{ include "gateway.name" $ }}, port: {name: public}}
  {{- end }}
{{- end }}
{{- end }}
