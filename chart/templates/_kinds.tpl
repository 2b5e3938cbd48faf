{{/* The rows of definitions/kinds.yaml that the controller serves, as JSON. Takes $. */}}
{{- define "gateway.servedKinds" -}}
{{- $broker := .Values.broker -}}
{{- include "gateway.kinds" (list . (dict "edge" true "brokers" $broker.enabled "standalone" $broker.standalone)) -}}
{{- end -}}

{{/*
The rows of the edge's kinds, and of Knative's kinds whose CRDs this release installs, as JSON. Takes $.
Someone else's CRD has keys that the gateway does not know, and its own roles.
*/}}
{{- define "gateway.ownKinds" -}}
{{- $eventing := and .Values.crds.install .Values.crds.eventing .Values.broker.standalone -}}
{{- $rows := include "gateway.kinds" (list . (dict "edge" true "brokers" $eventing "standalone" $eventing)) | fromJson -}}
{{- if not (include "gateway.installsKafkaChannel" .) -}}
{{- $_ := unset $rows "kafkachannels.messaging.knative.dev" -}}
{{- end -}}
{{- toJson $rows -}}
{{- end -}}

{{/* "true" if this release installs KafkaChannel's CRD. Helm would fail on one that is someone else's. Takes $. */}}
{{- define "gateway.installsKafkaChannel" -}}
{{- $crds := .Values.crds -}}
{{- if and $crds.install $crds.eventing .Values.broker.standalone (include "gateway.isOn" (list $crds "kafkaChannel")) -}}
{{- $found := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "kafkachannels.messaging.knative.dev" -}}
{{- $name := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found -}}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $found -}}
{{- if or (not $found) (and (eq $name .Release.Name) (eq $namespace .Release.Namespace)) }}true{{ end -}}
{{- end -}}
{{- end -}}

{{/* Takes (list $ wanted), where wanted maps each servedWith to true or false. */}}
{{- define "gateway.kinds" -}}
{{- $rows := dict -}}
{{- range $name, $kind := (first .).Files.Get "definitions/kinds.yaml" | fromYaml -}}
{{- if get (last $) $kind.servedWith -}}
{{- $_ := set $rows $name $kind -}}
{{- end -}}
{{- end -}}
{{- toJson $rows -}}
{{- end -}}
