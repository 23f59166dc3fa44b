groups:
  - name: podoba
    rules:
      - alert: PodobaProcessDown
        expr: up{job="podoba"} == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A Podoba process does not answer its scrape.
      - alert: PodobaSchedulerAbsent
        expr: absent(podoba_dependency_up)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No scheduler reports, so watches, webhooks, the stream and the queue alerts stand still.
      - alert: PodobaDependencyDown
        expr: max by (dependency) (podoba_dependency_up) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Redis, the catalog or the vector index does not answer.
      - alert: PodobaIndexUpdatesStalled
        # A busy catalog always has a few pending changes, but their count also decreases.
        expr: max(podoba_pending_index_updates) > 0 and max(resets(podoba_pending_index_updates[5m])) == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Catalog changes have been pending for 10 minutes without a decrease, so searches use a stale vector index.
      - alert: PodobaIndexUpdatesBacklog
        expr: max(podoba_pending_index_updates) > 10000
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Over 10,000 catalog changes are not yet in the vector index; check Qdrant and the indexing workers.
      - alert: PodobaQueueUnserved
        expr: max by (service, lane) (podoba_queue_served) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No worker takes from a queue.
      - alert: PodobaQueriesWait
        expr: max by (service) (podoba_queue_age_seconds{lane="query"}) > 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Queries wait for a worker; add query workers.
      - alert: PodobaServerErrors
        expr: sum(rate(podoba_http_requests_total{status=~"5..", route!="/readyz"}[5m])) / sum(rate(podoba_http_requests_total[5m]))
          > 0.02
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Over 2% of requests fail.
      - alert: PodobaSearchSlow
        expr: histogram_quantile(0.95, sum by (le) (rate(podoba_http_request_seconds_bucket{route=~".*/search.*"}[5m])))
          > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: One search in twenty takes over half a second.
      - alert: PodobaRequestsRejected
        expr: sum by (class) (rate(podoba_requests_rejected_total[2m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Requests are rejected for overload; add query workers or gateways.
      - alert: PodobaStagesSkipped
        expr: sum(increase(podoba_stages_skipped_total[10m])) > 0
        for: 0m
        labels:
          severity: warning
        annotations:
          summary: Searches are answered without their re-rank.
      - alert: PodobaImportStalled
        expr: max(podoba_backlog_images) > 0 and sum(rate(podoba_images_processed_total[5m])) == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Images wait, and none is being extracted.
      - alert: PodobaChoreStalled
        expr: max by (chore) (podoba_chore_backlog) > 0 and sum by (chore) (rate(podoba_chores_total[5m])) == 0
          and on () max(podoba_backlog_images) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Images wait to be checked for copies or labelled, and none is.
      - alert: PodobaChoresFail
        expr: sum by (chore) (increase(podoba_chores_total{outcome="failed"}[1h])) > 0
        for: 0m
        labels:
          severity: warning
        annotations:
          summary: An image could not be checked for copies or labelled; the bulk worker's log has the cause.
      - alert: PodobaSlowToSearchable
        expr: histogram_quantile(0.95, sum by (le) (rate(podoba_accepted_to_searchable_seconds_bucket[5m])))
          > 900
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: New images take over 15 minutes to become searchable; add bulk workers.
      - alert: PodobaImagesQuarantined
        expr: sum(increase(podoba_images_processed_total{outcome="quarantined"}[1h])) > 0
        for: 0m
        labels:
          severity: warning
        annotations:
          summary: An image killed its worker again and again; see podoba list --where state=failed.
      - alert: PodobaWebhooksFail
        expr: sum(rate(podoba_webhook_attempts_total{outcome!="delivered"}[5m])) > 0 and max(podoba_outbox_events)
          > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A webhook receiver does not take its events.
      - alert: PodobaStreamRejects
        expr: sum(increase(podoba_stream_entries_total{outcome="rejected"}[1h])) > 0
        for: 0m
        labels:
          severity: warning
        annotations:
          summary: Stream entries were rejected; the causes are in the stream that ends in :rejected.
