{{- if .Values.crds.install }}
{{- range include "gateway.ownKinds" . | fromJson }}
{{- if .name }}
---
{{ $.Files.Get (printf "definitions/%s.yaml" .plural) }}
{{- end }}
{{- end }}
{{- if and .Values.broker.standalone .Values.crds.eventing }}
---
{{ .Files.Get "definitions/eventing.yaml" }}
{{- end }}
{{- if include "gateway.installsKafkaChannel" . }}
---
{{ .Files.Get "definitions/kafkachannels.yaml" }}
{{- end }}
{{- end }}
