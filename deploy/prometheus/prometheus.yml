global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: podoba
    # By DNS, so that every replica of `docker compose up --scale` is found.
    dns_sd_configs:
      - names:
          - gateway
          - scheduler
          - annotation-query
          - annotation-bulk
          - feedback-query
          - feedback-bulk
          - extraction-query
          - extraction-bulk
          - segmentation-query
          - segmentation-bulk
          - shape-query
          - shape-bulk
          - indexing-query
          - indexing-bulk
        type: A
        port: 9464
    relabel_configs:
      - source_labels: [__meta_dns_name]
        target_label: component
