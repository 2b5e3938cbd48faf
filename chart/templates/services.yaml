{{- $tls := not (empty .Values.edge.tlsSecret) -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "gateway.metadata" (list . "edge" "") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- if ne .Values.service.type "ClusterIP" }}
  externalTrafficPolicy: Local
  {{- end }}
  selector:
    {{- include "gateway.selector" (list . "edge") | nindent 4 }}
  ports:
  - {name: public, port: {{ ternary 443 80 $tls }}, targetPort: public, appProtocol: {{ ternary "https" "http" $tls }}}
---
# Sources that are not public. No route points here.
apiVersion: v1
kind: Service
metadata:
  {{- include "gateway.metadata" (list . "edge" "-internal") | nindent 2 }}
spec:
  selector:
    {{- include "gateway.selector" (list . "edge") | nindent 4 }}
  ports:
  - {name: internal, port: 80, targetPort: internal, appProtocol: http}
{{- if .Values.broker.enabled }}
---
# Brokers ask for no credentials, so no route points here either.
apiVersion: v1
kind: Service
metadata:
  {{- include "gateway.metadata" (list . "broker" "-broker") | nindent 2 }}
spec:
  selector:
    {{- include "gateway.selector" (list . "broker") | nindent 4 }}
  ports:
  - {name: internal, port: 80, targetPort: internal, appProtocol: http}
{{- end }}
