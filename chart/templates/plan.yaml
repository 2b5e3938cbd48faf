{{- range $suffix := .Values.broker.enabled | ternary (list "-plan" "-broker-plan") (list "-plan") }}
---
# The pods fill these in. They are made here so that they go with the release.
apiVersion: v1
kind: Secret
metadata:
  {{- include "gateway.metadata" (list $ "controller" $suffix) | nindent 2 }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "gateway.metadata" (list $ "controller" $suffix) | nindent 2 }}
{{- end }}
{{- if .Values.broker.enabled }}
---
# Each broker pod keeps a report on its stores in an annotation of this.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "gateway.metadata" (list . "controller" "-broker-plan-stores") | nindent 2 }}
{{- end }}
