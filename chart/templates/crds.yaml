{{- if .Values.crds.install }}
{{- range include "gateway.ownKinds" . | fromJson }}
{{- if or .name .crdSwitch }}
---
{{ $.Files.Get (printf "definitions/%s.yaml" .plural) }}
{{- end }}
{{- end }}
{{- if and .Values.broker.standalone .Values.crds.eventing }}
---
{{ .Files.Get "definitions/eventing.yaml" }}
{{- end }}
{{- end }}
