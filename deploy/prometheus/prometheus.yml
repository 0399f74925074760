global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # List every replica: each has only the machines of its own partitions.
  - job_name: modewatch
    static_configs:
      - targets: ["modewatch:8000"]
