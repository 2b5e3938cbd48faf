{{/* Short enough for the longest suffix to fit in a Service's name. */}}
{{- define "gateway.name" -}}
{{- $name := contains "gateway" .Release.Name | ternary .Release.Name (printf "%s-gateway" .Release.Name) -}}
{{- $name | trunc 48 | trimSuffix "-" -}}
{{- end -}}

{{/* For objects outside the release's namespace, where two releases may have the same name. */}}
{{- define "gateway.globalName" -}}
{{ .Release.Namespace }}:{{ include "gateway.name" . }}
{{- end -}}

{{/* Takes (list $ component). These never change, because a Deployment's selector cannot. */}}
{{- define "gateway.selector" -}}
app.kubernetes.io/name: cloudevents-gateway
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "gateway.labels" -}}
{{- range $key, $value := (first .).Values.commonLabels -}}
{{ quote $key }}: {{ quote $value }}
{{ end -}}
{{ include "gateway.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{/* Takes (list $ component suffix). */}}
{{- define "gateway.metadata" -}}
name: {{ include "gateway.name" (first .) }}{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "gateway.labels" (initial .) | nindent 2 }}
{{- end -}}

{{/* The watched namespaces, with spaces between them. Empty for all. */}}
{{- define "gateway.namespaces" -}}
{{- if not .Values.watch.allNamespaces -}}
{{ .Values.watch.namespaces | default (list .Release.Namespace) | uniq | join " " }}
{{- end -}}
{{- end -}}

{{- define "gateway.addressTemplate" -}}
{{- $scheme := .Values.edge.tlsSecret | empty | ternary "http" "https" -}}
{{- $service := printf "%s://%s.%s.svc.%s" $scheme (include "gateway.name" .) .Release.Namespace .Values.clusterDomain -}}
{{ .Values.addressTemplate | default $service | trimSuffix "/" }}
{{- end -}}

{{- define "gateway.internalAddressTemplate" -}}
http://{{ include "gateway.name" . }}-internal.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- if contains "{" .Values.addressTemplate }}/{namespace}/{name}{{ end -}}
{{- end -}}

{{/* The hosts of a route as JSON, with {kind} filled in for each served kind of HTTP source. Takes (list $ hosts). */}}
{{- define "gateway.hosts" -}}
{{- $kinds := include "gateway.servedKinds" (first .) | fromJson -}}
{{- $hosts := list -}}
{{- range $host := last . -}}
{{- if replace "{kind}" "" $host | regexMatch "[{}]" -}}
{{- fail (printf "The host %s may hold only {kind} in braces. For names and namespaces, use a wildcard such as *.shop.example.com." $host) -}}
{{- end -}}
{{- range $kinds -}}
{{- if .isHttpSource }}{{ $hosts = append $hosts (replace "{kind}" (lower .name) $host) }}{{ end -}}
{{- end -}}
{{- end -}}
{{- /* A route with no hosts would match every host. */ -}}
{{- if not $hosts -}}
{{- fail "An Ingress or HTTPRoute needs a kind of source to route to. Set one in kinds to true." -}}
{{- end -}}
{{- uniq $hosts | toJson -}}
{{- end -}}
