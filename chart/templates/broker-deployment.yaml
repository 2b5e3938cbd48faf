{{- $broker := .Values.broker -}}
{{- $alone := include "gateway.isSingleBroker" (list . "broker") -}}
{{- if $broker.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "gateway.deploymentMetadata" (list . "broker") | nindent 2 }}
spec:
  replicas: {{ $broker.replicas }}
  strategy:
    type: RollingUpdate
    {{- if $alone }}
    # The new pod starts while the old one still serves. It cannot be ready until the old one has let go of the
    # volume's lock, so the old one must not wait for that.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 1}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "gateway.selector" (list . "broker") | nindent 6 }}
  template:
    {{- include "gateway.podTemplate" (list . "broker") | nindent 4 }}
      {{- include "gateway.server" (list . "broker" "-broker-plan") | nindent 6 }}
{{- if $alone }}
        - --data-dir=/data/gateway
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "gateway.metadata" (list . "broker" "-broker") | nindent 2 }}
  # It holds accepted events, so no tool may delete it when it leaves the release.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  accessModes: [ReadWriteOnce]
  {{- with $broker.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $broker.storage.size }}}
{{- end }}
{{- end }}
