"""The service on Kafka: its topics, its event loop, and taking over a partition."""
