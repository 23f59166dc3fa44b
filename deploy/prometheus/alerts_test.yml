# Each series is healthy for 20 minutes, and then is not.
rule_files:
  - alerts.yml
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: up{job="podoba"}
        values: 1x20 0x40
    alert_rule_test:
      - eval_time: 20m
        alertname: PodobaProcessDown
        exp_alerts: []
      - eval_time: 50m
        alertname: PodobaProcessDown
        exp_alerts:
          - exp_labels:
              severity: warning
              job: podoba
            exp_annotations:
              summary: A Podoba process does not answer its scrape.
  - interval: 1m
    input_series:
      - series: podoba_dependency_up{dependency="index"}
        values: 1x20
    alert_rule_test:
      - eval_time: 20m
        alertname: PodobaSchedulerAbsent
        exp_alerts: []
      - eval_time: 50m
        alertname: PodobaSchedulerAbsent
        exp_alerts:
          - exp_labels:
              severity: critical
            exp_annotations:
              summary: No scheduler reports, so watches, webhooks, the stream and the queue alerts stand
                still.
  - interval: 1m
    input_series:
      - series: podoba_dependency_up{dependency="index"}
        values: 1x20 0x40
    alert_rule_test:
      - eval_time: 20m
        alertname: PodobaDependencyDown
        exp_alerts: []
      - eval_time: 50m
        alertname: PodobaDependencyDown
        exp_alerts:
          - exp_labels:
              severity: critical
              dependency: index
            exp_annotations:
              summary: Redis, the catalog or the vector index does not answer.
  - interval: 1m
    input_series:
      - series: podoba_queue_served{service="indexing",lane="bulk"}
        values: 1x20 0x40
    alert_rule_test:
      - eval_time: 20m
        alertname: PodobaQueueUnserved
        exp_alerts: []
      - eval_time: 50m
        alertname: PodobaQueueUnserved
        exp_alerts:
          - exp_labels:
              severity: critical
              service: indexing
              lane: bulk
            exp_annotations:
              summary: No worker takes from a queue.
  - interval: 1m
    input_series:
      - series: podoba_queue_age_seconds{service="extraction",lane="query"}
        values: 0x20 3x40
    alert_rule_test:
      - eval_time: 20m
        alertname: PodobaQueriesWait
        exp_alerts: []
      - eval_time: 50m
        alertname: PodobaQueriesWait
        exp_alerts:
          - exp_labels:
              severity: warning
              service: extraction
            exp_annotations:
              summary: Queries wait for a worker; add query workers.
  - interval: 1m
    input_series:
      - series: podoba_http_requests_total{status="200"}
        values: 0+60x60
      - series: podoba_http_requests_total{status="503"}
        values: 0x20 0+6x40
    alert_rule_test:
      - eval_time: 20m
        alertname: PodobaServerErrors
        exp_alerts: []
      - eval_time: 50m
        alertname: PodobaServerErrors
        exp_alerts:
          - exp_labels:
              severity: critical
            exp_annotations:
              summary: Over 2% of requests fail.
  - interval: 1m
    input_series:
      - series: podoba_http_request_seconds_bucket{route="/v1/search",le="0.1"}
        values: 0+60x20 1200x40
      - series: podoba_http_request_seconds_bucket{route="/v1/search",le="2.5"}
        values: 0+60x60
      - series: podoba_http_request_seconds_bucket{route="/v1/search",le="+Inf"}
        values: 0+60x60
    alert_rule_test:
      - eval_time: 20m
        alertname: PodobaSearchSlow
        exp_alerts: []
      - eval_time: 50m
        alertname: PodobaSearchSlow
        exp_alerts:
          - exp_labels:
              severity: warning
            exp_annotations:
              summary: One search in twenty takes over half a second.
  - interval: 1m
    input_series:
      - series: podoba_requests_rejected_total{class="search"}
        values: 0x10 30x10 30+60x20
    alert_rule_test:
      - eval_time: 17m
        alertname: PodobaRequestsRejected
        exp_alerts: []
      - eval_time: 35m
        alertname: PodobaRequestsRejected
        exp_alerts:
          - exp_labels:
              class: search
              severity: warning
            exp_annotations:
              summary: Requests are rejected for overload; add query workers or gateways.
  - interval: 1m
    input_series:
      - series: podoba_stages_skipped_total
        values: 0x45 1x15
    alert_rule_test:
      - eval_time: 20m
        alertname: PodobaStagesSkipped
        exp_alerts: []
      - eval_time: 50m
        alertname: PodobaStagesSkipped
        exp_alerts:
          - exp_labels:
              severity: warning
            exp_annotations:
              summary: Searches are answered without their re-rank.
  - interval: 1m
    input_series:
      - series: podoba_backlog_images
        values: 50x60
      - series: podoba_images_processed_total{outcome="indexed"}
        values: 0+10x20 200x40
    alert_rule_test:
      - eval_time: 20m
        alertname: PodobaImportStalled
        exp_alerts: []
      - eval_time: 50m
        alertname: PodobaImportStalled
        exp_alerts:
          - exp_labels:
              severity: critical
            exp_annotations:
              summary: Images wait, and none is being extracted.
  - interval: 1m
    input_series:
      - series: podoba_accepted_to_searchable_seconds_bucket{le="60"}
        values: 0+60x20 1200x40
      - series: podoba_accepted_to_searchable_seconds_bucket{le="3600"}
        values: 0+60x60
      - series: podoba_accepted_to_searchable_seconds_bucket{le="+Inf"}
        values: 0+60x60
    alert_rule_test:
      - eval_time: 20m
        alertname: PodobaSlowToSearchable
        exp_alerts: []
      - eval_time: 50m
        alertname: PodobaSlowToSearchable
        exp_alerts:
          - exp_labels:
              severity: warning
            exp_annotations:
              summary: New images take over 15 minutes to become searchable; add bulk workers.
  - interval: 1m
    input_series:
      - series: podoba_images_processed_total{outcome="quarantined"}
        values: 0x20 1x40
    alert_rule_test:
      - eval_time: 20m
        alertname: PodobaImagesQuarantined
        exp_alerts: []
      - eval_time: 50m
        alertname: PodobaImagesQuarantined
        exp_alerts:
          - exp_labels:
              severity: warning
            exp_annotations:
              summary: An image killed its worker again and again; see podoba list --where state=failed.
  - interval: 1m
    input_series:
      - series: podoba_outbox_events
        values: 5x60
      - series: podoba_webhook_attempts_total{outcome="failed"}
        values: 0x20 0+5x40
    alert_rule_test:
      - eval_time: 20m
        alertname: PodobaWebhooksFail
        exp_alerts: []
      - eval_time: 50m
        alertname: PodobaWebhooksFail
        exp_alerts:
          - exp_labels:
              severity: warning
            exp_annotations:
              summary: A webhook receiver does not take its events.
  - interval: 1m
    input_series:
      - series: podoba_stream_entries_total{outcome="rejected"}
        values: 0x20 1x40
    alert_rule_test:
      - eval_time: 20m
        alertname: PodobaStreamRejects
        exp_alerts: []
      - eval_time: 50m
        alertname: PodobaStreamRejects
        exp_alerts:
          - exp_labels:
              severity: warning
            exp_annotations:
              summary: Stream entries were rejected; the causes are in the stream that ends in :rejected.
  - interval: 1m
    input_series:
      - series: podoba_backlog_images
        values: 0x60
      - series: podoba_chore_backlog{chore="labels"}
        values: 5x60
      - series: podoba_chores_total{chore="labels", outcome="done"}
        values: 0+10x20 200x40
      - series: podoba_chores_total{chore="copies", outcome="failed"}
        values: 0x30 1x30
    alert_rule_test:
      - eval_time: 20m
        alertname: PodobaChoreStalled
        exp_alerts: []
      - eval_time: 50m
        alertname: PodobaChoreStalled
        exp_alerts:
          - exp_labels:
              severity: warning
              chore: labels
            exp_annotations:
              summary: Images wait to be checked for copies or labelled, and none is.
      - eval_time: 20m
        alertname: PodobaChoresFail
        exp_alerts: []
      - eval_time: 50m
        alertname: PodobaChoresFail
        exp_alerts:
          - exp_labels:
              severity: warning
              chore: copies
            exp_annotations:
              summary: An image could not be checked for copies or labelled; the bulk worker's log has the cause.
  - interval: 1m
    input_series:
      - series: podoba_dependency_up{dependency="catalog"}
        values: 1x20 0x40
    alert_rule_test:
      - eval_time: 20m
        alertname: PodobaDependencyDown
        exp_alerts: []
      - eval_time: 25m
        alertname: PodobaDependencyDown
        exp_alerts:
          - exp_labels:
              severity: critical
              dependency: catalog
            exp_annotations:
              summary: Redis, the catalog or the vector index does not answer.
  - interval: 1m
    input_series:
      - series: podoba_pending_index_updates
        values: 0x20 3+1x40
    alert_rule_test:
      - eval_time: 20m
        alertname: PodobaIndexUpdatesStalled
        exp_alerts: []
      - eval_time: 25m
        alertname: PodobaIndexUpdatesStalled
        exp_alerts: []
      - eval_time: 40m
        alertname: PodobaIndexUpdatesStalled
        exp_alerts:
          - exp_labels:
              severity: critical
            exp_annotations:
              summary: Catalog changes have been pending for 10 minutes without a decrease, so searches use a stale vector index.
      - eval_time: 40m
        alertname: PodobaIndexUpdatesBacklog
        exp_alerts: []
  - interval: 1m
    input_series:
      - series: podoba_pending_index_updates
        values: 5 9 2 5 9 2 5 9 2 5 9 2 5 9 2 5 9 2 5 9 2 5 9 2 5 9 2 5 9 2
    alert_rule_test:
      - eval_time: 29m
        alertname: PodobaIndexUpdatesStalled
        exp_alerts: []
  - interval: 1m
    input_series:
      - series: podoba_pending_index_updates
        values: 50000-1000x50
    alert_rule_test:
      - eval_time: 10m
        alertname: PodobaIndexUpdatesBacklog
        exp_alerts: []
      - eval_time: 20m
        alertname: PodobaIndexUpdatesBacklog
        exp_alerts:
          - exp_labels:
              severity: warning
            exp_annotations:
              summary: Over 10,000 catalog changes are not yet in the vector index; check Qdrant and the indexing workers.
      - eval_time: 20m
        alertname: PodobaIndexUpdatesStalled
        exp_alerts: []
      - eval_time: 45m
        alertname: PodobaIndexUpdatesBacklog
        exp_alerts: []
