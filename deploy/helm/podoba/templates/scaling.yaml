{{- range $name, $component := .Values.components }}
{{- if and $.Values.autoscaling.enabled $component.scale }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  labels:
    {{- include "podoba.labels" $ | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ $.Release.Name }}-{{ $name }}
  minReplicaCount: {{ $component.replicas }}
  maxReplicaCount: {{ $component.scale.max }}
  triggers:
    {{- range $scale := list $component.scale $component.scale.also | compact }}
    {{- $labels := list (printf "namespace=%q" $.Release.Namespace) $scale.labels | compact | join "," }}
    - type: prometheus
      metadata:
        serverAddress: {{ required "set autoscaling.prometheusUrl" $.Values.autoscaling.prometheusUrl | quote }}
        query: {{ printf "max(avg_over_time(%s{%s}[2m]))" $scale.metric $labels | quote }}
        # A missing metric is an error, which keeps the replica count, instead of a 0.
        ignoreNullValues: "false"
        threshold: {{ $scale.perReplica | quote }}
    {{- end }}
{{- end }}
{{- end }}
