image:
  # Build deploy/Dockerfile and push it to a registry of your own.
  repository: podoba
  tag: "" # the chart's appVersion
  pullSecrets: []

# A Secret with PODOBA_API_KEYS and PODOBA_BROKER_URL, and any of PODOBA_QDRANT_API_KEY and AWS_*.
existingSecret: ""
# `helm upgrade` restarts the pods whose Secret has changed. `helm template` cannot read Secrets,
# so with it, change this value to restart all pods.
secretRevision: ""
blobUrl: "" # s3://bucket/prefix
database:
  # A Secret with the catalog's postgresql://user:password@host/db. Only indexing pods read it.
  existingSecret: ""
  key: PODOBA_DATABASE_URL
qdrant:
  # Qdrant 1.21 or newer: the URL of its Service, or the comma-separated URLs of its nodes.
  url: ""
  # For collections made from now on.
  shards: 1
  replicas: 1

# Any other PODOBA_* setting.
env: {}
serviceAccountName: ""
# Such as photos to index in place, or a folder for PODOBA_MODEL_DIR.
volumes: []
volumeMounts: []

modelCache:
  # A ReadWriteMany claim that supports file locks. The extraction pods then download and convert
  # each model once. Without it, each new pod does so.
  existingClaim: ""

# For the gateway, the scheduler and each query lane.
disruptionBudget:
  enabled: true
  maxUnavailable: 1

service:
  type: ClusterIP
  port: 8420

# Needs KEDA, and a Prometheus that scrapes the pods.
autoscaling:
  enabled: false
  prometheusUrl: ""

# Needs the Prometheus operator. Without it, the pods' prometheus.io annotations serve.
podMonitor:
  enabled: false

# `scale.metric` is divided by `scale.perReplica` to give the number of replicas.
# With `scale.also`, the larger of the two numbers counts.
# The limits of the gateway, the scheduler and extraction include PODOBA_MAX_DECODE_BYTES, 2 GB for
# each process. Bulk extraction has `threads` processes.
components:
  gateway:
    args: [serve, --host, 0.0.0.0, --port, "8420", --no-scheduler]
    replicas: 2
    resources:
      requests: {cpu: 500m, memory: 512Mi}
      limits: {memory: 3Gi}
  scheduler:
    args: [worker, --services, scheduler]
    replicas: 1
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 3Gi}
  annotation-query:
    args: [worker, --services, annotation, --lane, query]
    replicas: 1
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 2Gi}
    scale:
      metric: podoba_queue_depth
      labels: service="annotation",lane="query"
      perReplica: 1
      max: 10
  annotation-bulk:
    args: [worker, --services, annotation, --lane, bulk]
    replicas: 1
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 2Gi}
    scale:
      metric: podoba_chore_backlog
      labels: chore="labels"
      perReplica: 100000
      max: 10
  feedback-query:
    args: [worker, --services, feedback, --lane, query]
    replicas: 1
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 2Gi}
    scale:
      metric: podoba_queue_depth
      labels: service="feedback",lane="query"
      perReplica: 1
      max: 10
  feedback-bulk:
    args: [worker, --services, feedback, --lane, bulk]
    replicas: 1
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 2Gi}
    scale:
      metric: podoba_chore_backlog
      labels: chore="templates"
      perReplica: 100000
      max: 10
  extraction-query:
    args: [worker, --services, extraction, --lane, query]
    replicas: 2
    threads: 2
    resources:
      requests: {cpu: "2", memory: 512Mi}
      limits: {memory: 3Gi}
    scale:
      metric: podoba_queue_depth
      labels: service="extraction",lane="query"
      perReplica: 1
      max: 10
  extraction-bulk:
    args: [worker, --services, extraction, --lane, bulk]
    replicas: 1
    threads: 2
    resources:
      requests: {cpu: "2", memory: 1Gi}
      limits: {memory: 6Gi}
    # The bulk lane's queue is the index's pending records: Redis holds only a few tickets.
    scale:
      metric: podoba_backlog_images
      perReplica: 2000
      max: 50
      also:
        metric: podoba_chore_backlog
        labels: chore="copies"
        perReplica: 10000
  segmentation-query:
    args: [worker, --services, segmentation, --lane, query]
    replicas: 1
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 1Gi}
    scale:
      metric: podoba_queue_depth
      labels: service="segmentation",lane="query"
      perReplica: 1
      max: 10
  segmentation-bulk:
    args: [worker, --services, segmentation, --lane, bulk]
    replicas: 1
    resources:
      requests: {cpu: 500m, memory: 256Mi}
      limits: {memory: 1Gi}
    scale:
      metric: podoba_stage_backlog
      labels: service="segmentation"
      perReplica: 2000
      max: 20
  shape-query:
    args: [worker, --services, shape, --lane, query]
    replicas: 1
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 1Gi}
    scale:
      metric: podoba_queue_depth
      labels: service="shape",lane="query"
      perReplica: 1
      max: 10
  shape-bulk:
    args: [worker, --services, shape, --lane, bulk]
    replicas: 1
    resources:
      requests: {cpu: 500m, memory: 256Mi}
      limits: {memory: 1Gi}
    scale:
      metric: podoba_stage_backlog
      labels: service="shape"
      perReplica: 2000
      max: 20
  indexing-query:
    args: [worker, --services, indexing, --lane, query, --processes, "2"]
    replicas: 2
    resources:
      requests: {cpu: "1", memory: 512Mi}
      limits: {memory: 2Gi}
    scale:
      metric: podoba_queue_depth
      labels: service="indexing",lane="query"
      perReplica: 2
      max: 10
  indexing-bulk:
    args: [worker, --services, indexing, --lane, bulk]
    replicas: 1
    resources:
      requests: {cpu: 500m, memory: 512Mi}
      limits: {memory: 2Gi}
    scale:
      metric: podoba_queue_depth
      labels: service="indexing",lane="bulk"
      perReplica: 2
      max: 10
