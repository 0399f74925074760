# Any option of `modewatch serve`. Passwords belong in a Secret named modewatch-secrets.
apiVersion: v1
kind: ConfigMap
metadata:
  name: modewatch-settings
data:
  MODEWATCH_BOOTSTRAP_SERVERS: kafka:9092
  # The plant's own topics, each with its format or a mapping file beside the model.
  # MODEWATCH_SOURCE: plant:influx,orders:/data/orders.toml
