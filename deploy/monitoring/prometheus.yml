# Merge this into your Prometheus's config, or try it as it is: prometheus --config.file prometheus.yml
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: seawall
    scrape_interval: 5s
    # With admin.http_certificate set, add `scheme: https`. /metrics needs no token.
    static_configs:
      - targets: ["127.0.0.1:9470"]
