{{- /* Refuses a misspelt key when it is applied. Otherwise the controller would find it, and close a live route. */ -}}
{{- $kinds := include "gateway.ownKinds" . | fromJson }}
{{- if and $kinds (include "gateway.isOn" (list .Values.admissionPolicy "enabled")) }}
{{- $rules := .Files.Get "definitions/admission.yaml" | fromYaml }}
{{- /* As gateway.globalName, but these kinds allow no colon. */}}
{{- $name := printf "%s.%s" .Release.Namespace (include "gateway.name" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "gateway.labels" (list . "controller") | nindent 4 }}
spec:
  # An object that is too large for CEL's budget is left to the controller's check.
  failurePolicy: Ignore
  # The defaults are written out, because a tool that compares manifests could see them as drift.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    {{- range $kinds }}
    - apiGroups: [{{ .group }}]
      apiVersions: ["*"]
      resources: [{{ .plural }}]
      operations: [CREATE, UPDATE]
      scope: Namespaced
    {{- end }}
  matchConditions:
  # An object that is already invalid must still take a label, and lose its finalizers.
  - name: more-than-metadata-changes
    expression: >-
      oldObject == null || dyn(object).exists(key, !(key in ['metadata', 'status'])
      && !(key in dyn(oldObject) && dyn(object)[key] == dyn(oldObject)[key]))
  variables:
  - {name: roots, expression: {{ toJson $rules.roots | quote }}}
  - {name: keys, expression: {{ toJson $rules.keys | quote }}}
  - {name: unknown, expression: {{ quote $rules.expression }}}
  validations:
  - expression: variables.unknown == ''
    message: A key is not known. `kubectl explain KIND --recursive` lists the keys.
    messageExpression: >-
      'Not a known key: ' + variables.unknown.trim().replace(' ', ', ') + '. Check its spelling and indentation. '
      + '`kubectl explain ' + request.resource.resource + '.' + request.resource.group + ' --recursive` lists the keys.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "gateway.labels" (list . "controller") | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
  {{- with include "gateway.namespaces" . }}
  matchResources:
    matchPolicy: Equivalent
    objectSelector: {}
    namespaceSelector:
      matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: In, values: {{ splitList " " . | toJson }}}
  {{- end }}
{{- end }}
