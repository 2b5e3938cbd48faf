{{- if .Values.broker.enabled }}
{{ include "gateway.account" (list . "broker") }}
rules:
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ include "gateway.name" . }}-broker-plan]
  verbs: [list, watch]
# Decides which pod sends scheduled events.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "gateway.name" . }}-broker-plan]
  verbs: [get, create, update]
# Each pod's report on its stores. The controller turns those into statuses.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "gateway.name" . }}-broker-plan-stores]
  verbs: [patch]
{{- if .Values.broker.defaultKafkaConfig }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "gateway.globalName" . }}:kafka-config
  namespace: knative-eventing
  labels:
    {{- include "gateway.labels" (list . "controller") | nindent 4 }}
rules:
- {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch]}
---
{{ include "gateway.grant" (list . "knative-eventing" "Role" "kafka-config") }}
{{- end }}
{{- end }}
