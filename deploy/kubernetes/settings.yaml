# Any option of `modewatch serve`. Passwords belong in a Secret named modewatch-secrets.
apiVersion: v1
kind: ConfigMap
metadata:
  name: modewatch-settings
data:
  MODEWATCH_BOOTSTRAP_SERVERS: kafka:9092
