# Headless, because each replica has its own machines: Prometheus must scrape every one, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: modewatch
  labels: &labels
    app.kubernetes.io/name: modewatch
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: *labels
  ports:
    - {name: http, port: 8000, targetPort: http}
