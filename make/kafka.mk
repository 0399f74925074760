KAFKA := build/kafka/installed
TEST_NEEDS += $(KAFKA)

.PHONY: kafka broker

kafka: $(KAFKA)

$(KAFKA): tests/kafka_jars/pom.xml
	@command -v mvn >/dev/null || { echo "Apache Kafka needs Java 17 or newer and Maven. On Debian: apt-get install maven"; exit 1; }
	rm -rf build/kafka
	mvn --quiet --batch-mode --file $< -DoutputDirectory=$(CURDIR)/build/kafka/jars \
		org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
	touch $@

broker: $(KAFKA)
	$(PYTHON) -m tests.broker
