{{- /* The cluster-wide roles of oidc. The rights in each watched namespace are in controller-rbac.yaml. */ -}}
{{- if (.Values.oidc).enabled }}
# The controller has each token reviewed, to be sure that the API server itself does not accept it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "gateway.globalName" . }}:token-reviews
  labels:
    {{- include "gateway.labels" (list . "controller") | nindent 4 }}
rules:
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
{{ include "gateway.grant" (list . "" "ClusterRole" "token-reviews") }}
{{- $sources := list }}
{{- range include "gateway.servedKinds" . | fromJson }}
{{- if .isHttpSource }}{{ $sources = append $sources . }}{{ end }}
{{- end }}
{{- with $sources }}
---
# Knative takes up roles with this label. It reads a source's status.auth for an EventPolicy's from.ref.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "gateway.globalName" $ }}:source-observer
  labels:
    {{- include "gateway.labels" (list $ "controller") | nindent 4 }}
    duck.knative.dev/source: "true"
rules:
{{- range . }}
- {apiGroups: [{{ .group }}], resources: [{{ .plural }}], verbs: [get, list, watch]}
{{- end }}
{{- end }}
{{- end }}
