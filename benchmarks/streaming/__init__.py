"""The service on real Apache Kafka. make/kafka.mk has a target for each module. They need Linux's /proc."""
