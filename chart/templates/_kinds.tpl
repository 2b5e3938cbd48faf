{{/* The rows of definitions/kinds.yaml that the controller serves, as JSON. Takes $. */}}
{{- define "gateway.servedKinds" -}}
{{- include "gateway.kinds" (list . true) -}}
{{- end -}}

{{/*
The rows of the served kinds that have the chart's CRDs, as JSON. Takes $.
Someone else's CRD has keys that the gateway does not know, and its own roles.
*/}}
{{- define "gateway.ownKinds" -}}
{{- $eventing := and .Values.crds.install .Values.crds.eventing .Values.broker.standalone -}}
{{- $rows := include "gateway.kinds" (list . $eventing) | fromJson -}}
{{- range $crd, $row := $rows -}}
{{- if include "gateway.leavesOriginalCrd" (list $ $crd $row) }}{{ $_ := unset $rows $crd }}{{ end -}}
{{- end -}}
{{- toJson $rows -}}
{{- end -}}

{{/*
"true" if a kind is served under its original CRD, in place of the chart's. Takes (list $ crdName row).
Helm would fail on a CRD that is someone else's.
*/}}
{{- define "gateway.leavesOriginalCrd" -}}
{{- $root := first . -}}
{{- with (last .).runsUnderOriginalCrd | empty | ternary (last .).crdSwitch "triggerMeshCore" -}}
{{- if not (and $root.Values.crds.install (include "gateway.isOn" (list $root.Values.crds .))) }}true
{{- else if include "gateway.hasForeignCrd" (list $root (index $ 1)) }}true
{{- end -}}
{{- end -}}
{{- end -}}

{{/* "true" if the cluster has this CRD, and it is not this release's. Takes (list $ crdName). */}}
{{- define "gateway.hasForeignCrd" -}}
{{- $found := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (last .) -}}
{{- if and $found (not (include "gateway.isOfRelease" (list (first .) $found))) }}true{{ end -}}
{{- end -}}

{{/* "true" if Helm has marked the object as this release's. Takes (list $ object). */}}
{{- define "gateway.isOfRelease" -}}
{{- $release := (first .).Release -}}
{{- $name := dig "metadata" "annotations" "meta.helm.sh/release-name" "" (last .) -}}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" (last .) -}}
{{- if and (eq $name $release.Name) (eq $namespace $release.Namespace) }}true{{ end -}}
{{- end -}}

{{/* "true" if this release has the pods that a row's kind needs. Takes (list $ row). */}}
{{- define "gateway.hasPodsFor" -}}
{{- $broker := (first .).Values.broker -}}
{{- if get (dict "edge" true "brokers" $broker.enabled "standalone" $broker.standalone) (last .).servedWith }}true{{ end -}}
{{- end -}}

{{/* The rows of the served kinds, as JSON. Takes (list $ withKnativesKinds). */}}
{{- define "gateway.kinds" -}}
{{- $root := first . -}}
{{- $choices := include "gateway.kindChoices" $root | fromJson -}}
{{- $rows := dict -}}
{{- range $crd, $row := $root.Files.Get "definitions/kinds.yaml" | fromYaml -}}
{{- if $row.name -}}
{{- if (get $choices $row.name).isServed }}{{ $_ := set $rows $crd $row }}{{ end -}}
{{- else if and (last $) (include "gateway.hasPodsFor" (list $root $row)) -}}
{{- $_ := set $rows $crd $row -}}
{{- end -}}
{{- end -}}
{{- toJson $rows -}}
{{- end -}}

{{/* The name of a served kind of HTTP source, for `helm test` and the notes. Empty if there is none. Takes $. */}}
{{- define "gateway.sampleKind" -}}
{{- $choices := include "gateway.kindChoices" . | fromJson -}}
{{- if $choices.CloudEventsSource.isServed }}CloudEventsSource
{{- else if dig "WebhookSource" "isServed" false $choices }}WebhookSource
{{- end -}}
{{- end -}}
