"""From events to estimates: Kafka, state, metrics and the live page."""
