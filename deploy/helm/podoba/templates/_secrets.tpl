{{/*
Takes a list of the root context and a Secret's name, and returns a hash that changes with the
Secret's data. The Secret's uid is a salt. Without a cluster, `lookup` returns an empty dict.
*/}}
{{- define "podoba.secretChecksum" -}}
{{- $root := first . }}
{{- $secret := dict }}
{{- with last . }}
{{- $secret = lookup "v1" "Secret" $root.Release.Namespace . }}
{{- end }}
{{- list (dig "metadata" "uid" "" $secret) $secret.data $root.Values.secretRevision | toJson | sha256sum }}
{{- end }}
