"""Kafka clients, consumer groups, offsets and transactions."""
