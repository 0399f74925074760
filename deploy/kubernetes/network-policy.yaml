# HTTP has no log-in, so only this namespace and the monitoring one may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: modewatch
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: modewatch
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - {port: http}
