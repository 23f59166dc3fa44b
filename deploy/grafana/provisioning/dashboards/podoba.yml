apiVersion: 1
providers:
  - name: podoba
    options:
      path: /etc/grafana/dashboards
