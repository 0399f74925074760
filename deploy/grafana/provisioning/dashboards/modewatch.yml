apiVersion: 1
providers:
  - name: modewatch
    folder: modewatch
    type: file
    options:
      path: /etc/grafana/dashboards
