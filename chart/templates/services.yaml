{{- $service := .Values.service -}}
{{- $tls := not (empty .Values.edge.tlsSecret) -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "gateway.metadata" (list . "edge" "") | nindent 2 }}
  {{- range $key, $value := $service.labels }}
    {{ quote $key }}: {{ quote $value }}
  {{- end }}
  {{- with $service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ $service.type }}
  {{- if ne $service.type "ClusterIP" }}
  externalTrafficPolicy: {{ $service.externalTrafficPolicy | default "Local" }}
  {{- end }}
  {{- range $key := list "loadBalancerClass" "loadBalancerIP" "loadBalancerSourceRanges" }}
  {{- with get $service $key }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- include "gateway.ipFamilies" . }}
  selector:
    {{- include "gateway.selector" (list . "edge") | nindent 4 }}
  ports:
  - name: public
    port: {{ ternary 443 80 $tls }}
    targetPort: public
    {{- /* A mesh or a balancer that took the port for HTTP would fail on the PROXY header. */}}
    appProtocol: {{ empty .Values.edge.proxyProtocol | ternary (ternary "https" "http" $tls) "tcp" }}
    {{- with $service.nodePort }}
    nodePort: {{ . }}
    {{- end }}
---
# Sources that are not public. No route points here.
apiVersion: v1
kind: Service
metadata:
  {{- include "gateway.metadata" (list . "edge" "-internal") | nindent 2 }}
spec:
  {{- include "gateway.ipFamilies" . }}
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
  {{- include "gateway.ipFamilies" . }}
  selector:
    {{- include "gateway.selector" (list . "broker") | nindent 4 }}
  ports:
  - {name: internal, port: 80, targetPort: internal, appProtocol: http}
{{- end }}
