{{- define "podoba.labels" -}}
app.kubernetes.io/name: podoba
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}
