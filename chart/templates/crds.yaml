{{- if .Values.crds.install }}
{{ .Files.Get "definitions/cloudeventssources.yaml" }}
{{- end }}
