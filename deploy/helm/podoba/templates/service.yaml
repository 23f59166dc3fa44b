apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "podoba.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "podoba.labels" . | nindent 4 }}
    app.kubernetes.io/component: gateway
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
