from contextlib import closing

import pytest

from tests.rigs.kafka_front import KafkaFront


@pytest.fixture
def kafka_front(mock_kafka, started):
    return started(closing(KafkaFront(mock_kafka)))
