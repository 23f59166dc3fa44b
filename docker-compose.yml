# `bash deploy/make-env.sh` writes the secrets to .env; then `docker compose up --wait`.
name: podoba

x-environment: &environment
  PODOBA_BROKER_URL: redis://:${REDIS_PASSWORD:?run deploy/make-env.sh}@broker:6379/0
  PODOBA_QDRANT_URL: http://qdrant:6333
  PODOBA_QDRANT_API_KEY: ${QDRANT_API_KEY:?run deploy/make-env.sh}
  PODOBA_QDRANT_SHARDS: ${PODOBA_QDRANT_SHARDS:-1}
  PODOBA_QDRANT_REPLICAS: ${PODOBA_QDRANT_REPLICAS:-1}
  PODOBA_METRICS_PORT: "9464"

x-podoba: &podoba
  image: podoba:0.1.0
  build:
    context: .
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  tmpfs: [/tmp]
  env_file:
    - deploy/compose-defaults.env
    # Any other setting, such as PODOBA_ROOTS, PODOBA_BLOB_URL or AWS_*, goes in this file.
    - path: podoba.env
      required: false
  environment: *environment
  volumes:
    - blobs:/data
    - models:/cache
  depends_on: &dependencies
    broker: {condition: service_healthy}
    qdrant: {condition: service_healthy}
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import os, urllib.request as r; r.urlopen("http://127.0.0.1:%s/readyz" % os.environ["PODOBA_METRICS_PORT"])
    interval: 10s
    timeout: 8s
    retries: 6
    start_period: 30s

# Only indexing connects to the catalog.
x-indexing: &indexing
  <<: *podoba
  environment:
    <<: *environment
    PODOBA_DATABASE_URL: postgresql://podoba:${POSTGRES_PASSWORD:?run deploy/make-env.sh}@postgres/podoba
  depends_on:
    <<: *dependencies
    postgres: {condition: service_healthy}

x-redis: &redis
  image: redis:7.4.2-alpine
  restart: unless-stopped
  environment:
    REDISCLI_AUTH: ${REDIS_PASSWORD:?run deploy/make-env.sh}
  healthcheck:
    test: [CMD-SHELL, redis-cli ping | grep PONG]
    interval: 5s
    retries: 12

services:
  gateway:
    <<: *podoba
    command: [serve, --host, 0.0.0.0, --port, "8420", --no-scheduler]
    environment:
      <<: *environment
      PODOBA_API_KEYS: ${PODOBA_API_KEYS:?run deploy/make-env.sh}
    ports: ["${PODOBA_PUBLISH:-127.0.0.1:8420}:8420"]
    # Uploads and backups are buffered in /tmp, which must not be memory here.
    tmpfs: []
    volumes:
      - blobs:/data
      - models:/cache
      - /tmp

  scheduler:
    <<: *podoba
    command: [worker, --services, scheduler]
    depends_on:
      <<: *dependencies
      redis: {condition: service_healthy}

  annotation-query:
    <<: *podoba
    command: [worker, --services, annotation, --lane, query]

  annotation-bulk:
    <<: *podoba
    command: [worker, --services, annotation, --lane, bulk]

  feedback-query:
    <<: *podoba
    command: [worker, --services, feedback, --lane, query]

  feedback-bulk:
    <<: *podoba
    command: [worker, --services, feedback, --lane, bulk]

  extraction-query:
    <<: *podoba
    command: [worker, --services, extraction, --lane, query]

  extraction-bulk:
    <<: *podoba
    command: [worker, --services, extraction, --lane, bulk]
    # A scan sorts its file list in /tmp, which must not be memory here.
    tmpfs: []
    volumes:
      - blobs:/data
      - models:/cache
      - /tmp

  segmentation-query:
    <<: *podoba
    command: [worker, --services, segmentation, --lane, query]

  segmentation-bulk:
    <<: *podoba
    command: [worker, --services, segmentation, --lane, bulk]

  shape-query:
    <<: *podoba
    command: [worker, --services, shape, --lane, query]

  shape-bulk:
    <<: *podoba
    command: [worker, --services, shape, --lane, bulk]

  indexing-query:
    <<: *indexing
    command: [worker, --services, indexing, --lane, query, --processes, "2"]

  indexing-bulk:
    <<: *indexing
    command: [worker, --services, indexing, --lane, bulk]

  # Holds the queues and the query images, none of which is written to disk. At `maxmemory`,
  # requests get 503; evicting the keys that expire would make live workers appear absent.
  broker:
    <<: *redis
    command: >-
      redis-server --save "" --appendonly no
      --maxmemory ${BROKER_MAXMEMORY:-1gb} --maxmemory-policy noeviction
      --requirepass "${REDIS_PASSWORD}"
    tmpfs: [/data]

  # Holds PODOBA_STREAM, which has the only copy of each entry until Podoba stores it.
  redis:
    <<: *redis
    command: >-
      redis-server --save "" --appendonly yes
      --maxmemory ${STREAM_MAXMEMORY:-2gb} --maxmemory-policy noeviction
      --requirepass "${REDIS_PASSWORD}"
    volumes: ["redis:/data"]

  postgres:
    image: postgres:19.0
    restart: unless-stopped
    shm_size: 256mb
    stop_grace_period: 60s
    environment:
      POSTGRES_USER: podoba
      POSTGRES_DB: podoba
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/make-env.sh}
    # The image keeps its data in a subdirectory for each major version.
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, since the temporary server of the first start listens only on a Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, podoba]
      interval: 5s
      retries: 60

  qdrant:
    image: qdrant/qdrant:v1.21.0
    restart: unless-stopped
    environment:
      QDRANT__SERVICE__API_KEY: ${QDRANT_API_KEY:?run deploy/make-env.sh}
      QDRANT__TELEMETRY_DISABLED: "true"
    volumes: ["qdrant:/qdrant/storage"]
    healthcheck:
      # The image has no HTTP client.
      test: [CMD, bash, -c, ":> /dev/tcp/127.0.0.1/6333"]
      interval: 5s
      retries: 60

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      retries: 6

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/make-env.sh}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      retries: 12

volumes:
  blobs:
  models:
  redis:
  postgres:
  qdrant:
  prometheus:
  grafana:
