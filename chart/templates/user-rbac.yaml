{{- /* Adds the kinds that this release installs to Kubernetes' roles admin, edit and view. */ -}}
{{- $kinds := include "gateway.ownKinds" . | fromJson }}
{{- if and $kinds .Values.crds.install (include "gateway.isOn" (list .Values.rbac "aggregateToUsers")) }}
{{- /* Neither role writes a status: an address there decides where other resources send events. */}}
{{- $read := list "get" "list" "watch" }}
{{- $verbs := dict "view" $read "edit" (concat $read (list "create" "update" "patch" "delete" "deletecollection")) }}
{{- range $role, $targets := dict "view" (list "view") "edit" (list "edit" "admin") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "gateway.globalName" $ }}:{{ $role }}
  labels:
    {{- include "gateway.labels" (list $ "controller") | nindent 4 }}
    {{- range $targets }}
    rbac.authorization.k8s.io/aggregate-to-{{ . }}: "true"
    {{- end }}
rules:
{{- range $kinds }}
- {apiGroups: [{{ .group }}], resources: [{{ .plural }}], verbs: {{ get $verbs $role | toJson }}}
{{- end }}
{{- end }}
{{- end }}
