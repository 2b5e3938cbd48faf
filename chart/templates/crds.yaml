{{- if .Values.crds.install }}
{{ .Files.Get "definitions/cloudeventssources.yaml" }}
{{- if and .Values.broker.standalone .Values.crds.eventing }}
---
{{ .Files.Get "definitions/eventing.yaml" }}
{{- end }}
{{- if include "gateway.installsKafkaChannel" . }}
---
{{ .Files.Get "definitions/kafkachannels.yaml" }}
{{- end }}
{{- end }}
