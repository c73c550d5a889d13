from confluent_kafka import TopicPartition

from strictstream.stream.kafka.reader import TopicReader
from tests.support.topics import wait_until


def test_reader_resumes_after_consumer_stalls(topics, monkeypatch):
    monkeypatch.setattr("strictstream.stream.kafka.reader._DISCOVERY_SECONDS", 0.5)
    topic = topics.settings.input_topic
    topics.send_document("first")
    with TopicReader(topics.settings, [topic]) as reader:
        assert [record.value for record in reader.read_to_end()] == [b"first"]
        reader._consumer.client.pause([TopicPartition(topic, 0)])
        topics.send_document("second")
        assert [record.value for record in wait_until(reader.poll_records)] == [b"second"]
