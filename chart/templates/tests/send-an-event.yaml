{{- /* One event through the edge pods and back into the test pod, on a source that is not public. */ -}}
{{- $kind := include "gateway.sampleKind" . }}
{{- if $kind }}
{{- $name := printf "%s-test" (include "gateway.name" .) }}
{{- $namespace := include "gateway.namespaces" . | splitList " " | first | default .Release.Namespace }}
{{- $test := .Values.test | default dict }}
{{- $metadata := dict "name" $name "namespace" $namespace "labels" (include "gateway.labels" (list . "test") | fromYaml) }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $first := merge (dict "annotations" (merge (dict "helm.sh/hook-weight" "-1") $hook)) $metadata }}
apiVersion: v1
kind: Secret
metadata: {{ toJson $first }}
stringData:
  password: {{ randAlphaNum 32 | quote }}
---
apiVersion: v1
kind: Service
metadata: {{ toJson $first }}
spec:
  publishNotReadyAddresses: true
  selector:
    {{- include "gateway.selector" (list . "test") | nindent 4 }}
  ports:
  - {port: 80, targetPort: 8888}
---
apiVersion: sources.triggermesh.io/v1alpha1
kind: {{ $kind }}
metadata: {{ toJson $first }}
spec:
  {{- if eq $kind "WebhookSource" }}
  eventType: helm.test
  {{- end }}
  path: /helm-test
  adapterOverrides: {public: false}
  credentials:
    basicAuths:
    - {username: test, password: {valueFromSecret: {name: {{ $name }}, key: password}}}
  sink:
    ref: {apiVersion: v1, kind: Service, name: {{ $name }}}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels: {{ include "gateway.podLabels" (list . "test") }}
  annotations: {{ merge dict $hook ($test.podAnnotations | default dict) | toJson }}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "gateway.pod" (list . "test") | nindent 2 }}
  containers:
  - name: test
    {{- include "gateway.container" (list . "test") | nindent 4 }}
    command:
    - sh
    - -c
    - |
      gateway display --host :: &
      trap "kill $!" EXIT
      for attempt in $(seq 30); do
        gateway send --to "$URL" -u "test:$PASSWORD" --type helm.test && exit
        sleep 2
      done
      exit 1
    {{- with $test.resources }}
    resources: {{ toJson . }}
    {{- else }}
    resources:
      requests: {cpu: 50m, memory: 128Mi}
      limits: {memory: 256Mi}
    {{- end }}
{{- end }}
