"""The Kafka worker: consuming, deduplication and transactional publishing."""
