{{/*
For each optional kind, whether it is served and why, as JSON: {name: {isServed, why}}. Takes $.
The result is kept in $, so that the cluster is asked once and the CRDs, roles and flags cannot disagree.
*/}}
{{- define "gateway.kindChoices" -}}
{{- if not (hasKey . "kindChoices") -}}
{{- $choices := dict -}}
{{- range $crd, $row := .Files.Get "definitions/kinds.yaml" | fromYaml -}}
{{- if $row.name -}}
{{- $_ := set $choices $row.name (include "gateway.kindChoice" (list $ $crd $row) | fromYaml) -}}
{{- end -}}
{{- end -}}
{{- $_ := set . "kindChoices" $choices -}}
{{- end -}}
{{- toJson .kindChoices -}}
{{- end -}}

{{/* Decides about one optional kind. Takes (list $ crdName row). */}}
{{- define "gateway.kindChoice" -}}
{{- $root := first . -}}
{{- $row := last . -}}
{{- $value := print "kinds." $row.name -}}
{{- $given := get ($root.Values.kinds | default dict) $row.name -}}
{{- if not (include "gateway.hasPodsFor" (list $root $row)) }}
{{- $needs := eq $row.servedWith "brokers" | ternary "broker.enabled" "broker.standalone" }}
{{- if $given }}{{ fail (printf "%s needs %s." $value $needs) }}{{ end }}
isServed: false
why: It needs {{ $needs }}.
{{- else if kindIs "bool" $given }}
isServed: {{ $given }}
why: {{ $value }} is {{ $given }}.
{{- else if $row.isDefault }}
isServed: true
why: To leave it to another controller, set {{ $value }}=false.
{{- /* Its CRD says nothing about who runs it. */}}
{{- else if $row.runsUnderOriginalCrd }}
isServed: false
why: If no other controller runs it, set {{ $value }}=true. To take it over, follow docs/triggermesh.md.
{{- /* Before any lookup, because that fails for an installer with no cluster-wide rights. */}}
{{- else if not $root.Values.crds.install }}
isServed: false
why: crds.install is off. Once the gateway's CRD for it is installed, set {{ $value }}=true.
{{- else }}
{{- $found := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (index . 1) }}
{{- /* Helm's marks outlast the release and a return to TriggerMesh's schema. The category does not. */}}
{{- $hasOurSchema := has "cloudevents-gateway" (dig "spec" "names" "categories" list $found) }}
{{- if and $hasOurSchema (include "gateway.isOfRelease" (list $root $found)) }}
isServed: true
why: Its CRD is this release's. To turn it off, set {{ $value }}=false.
{{- else if $found }}
isServed: false
why: Its CRD is someone else's, such as TriggerMesh's. To take it over, follow docs/triggermesh.md.
{{- /* Without a cluster, every lookup is empty. With one, even a list of nothing has a kind. */}}
{{- else if lookup "v1" "Service" $root.Release.Namespace "" }}
isServed: true
why: The cluster had no CRD for it. To turn it off, set {{ $value }}=false.
{{- else }}
isServed: false
why: Helm could not ask the cluster whose its CRD is. If no other controller runs it, set {{ $value }}=true.
{{- end }}
{{- end }}
{{- end -}}
