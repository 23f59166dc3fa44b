{{- $secretChecksum := include "podoba.secretChecksum" (list . .Values.existingSecret) }}
{{- $databaseChecksum := include "podoba.secretChecksum" (list . .Values.database.existingSecret) }}
{{- range $name, $component := .Values.components }}
{{- $arguments := join "," $component.args | splitList "," }}
{{- $sharesModels := and $.Values.modelCache.existingClaim (has "extraction" $arguments) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  labels:
    {{- include "podoba.labels" $ | nindent 4 }}
spec:
  {{- if not (and $.Values.autoscaling.enabled $component.scale) }}
  replicas: {{ $component.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "podoba.labels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $name }}
  template:
    metadata:
      labels:
        {{- include "podoba.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $name }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
        checksum/secret: {{ $secretChecksum | quote }}
        {{- if has "indexing" $arguments }}
        checksum/database-secret: {{ $databaseChecksum | quote }}
        {{- end }}
    spec:
      # Kubernetes would otherwise set PODOBA_* variables for a service named podoba.
      enableServiceLinks: false
      automountServiceAccountToken: false
      {{- with $.Values.serviceAccountName }}
      serviceAccountName: {{ . }}
      {{- end }}
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: podoba
          image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
          args: {{ toJson $component.args }}
          envFrom:
            - secretRef:
                name: {{ required "set existingSecret" $.Values.existingSecret | quote }}
          env:
            - {name: PODOBA_BLOB_URL, value: {{ required "set blobUrl" $.Values.blobUrl | quote }}}
            - {name: PODOBA_QDRANT_URL, value: {{ required "set qdrant.url" $.Values.qdrant.url | quote }}}
            - {name: PODOBA_QDRANT_SHARDS, value: {{ $.Values.qdrant.shards | quote }}}
            - {name: PODOBA_QDRANT_REPLICAS, value: {{ $.Values.qdrant.replicas | quote }}}
            - {name: PODOBA_THREADS, value: {{ $component.threads | default 1 | quote }}}
            {{- if has "indexing" $arguments }}
            - name: PODOBA_DATABASE_URL
              valueFrom:
                secretKeyRef:
                  name: {{ required "set database.existingSecret" $.Values.database.existingSecret | quote }}
                  key: {{ $.Values.database.key | quote }}
            {{- end }}
            {{- range $key, $value := $.Values.env }}
            - {name: {{ $key }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9464}
            {{- if eq $name "gateway" }}
            - {name: http, containerPort: 8420}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 8
          resources: {{ toJson $component.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: cache, mountPath: /cache}
            {{- if $sharesModels }}
            # The rest of /cache is code that Numba compiled for this node's CPU.
            - {name: model-cache, mountPath: /cache/models, subPath: models}
            - {name: model-cache, mountPath: /cache/hub, subPath: hub}
            {{- end }}
            {{- range $.Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: cache, emptyDir: {}}
        {{- if $sharesModels }}
        - name: model-cache
          persistentVolumeClaim: {claimName: {{ $.Values.modelCache.existingClaim | quote }}}
        {{- end }}
        {{- range $.Values.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
