"""Asking the cluster about itself, with one clear line for each way in which that fails."""

import time
from concurrent.futures import Future, wait
from typing import TypeVar

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AclOperation, ListOffsetsResultInfo, TopicDescription  # type: ignore[attr-defined]

from relay.clients import NO_ANSWER, Diagnosis, new_admin
from schemas.errors import DuecourseError, Unavailable
from schemas.kafka import KafkaConnection

T = TypeVar("T")


class Declined(DuecourseError):
    """The cluster answered a request with an error."""

    def __init__(self, task: str, error: KafkaError) -> None:
        self.code = error.code()
        super().__init__(f"Kafka would not {task}: {error.str()}")


class Admin:
    def __init__(self, kafka: KafkaConnection, name: str, timeout_s: float) -> None:
        if kafka.tokens:
            kafka.tokens.wait()
        self._diagnosis = Diagnosis(kafka)
        self.client = new_admin(kafka, name, self._diagnosis)
        self.timeout_s = timeout_s

    def close(self) -> None:
        """End the client's threads and connections now. An error's traceback could keep them until a collection."""
        del self.client

    def answer(self, request: Future[T], task: str) -> T:
        """Wait for a request's result. `task` ends the error's sentence "Kafka would not …"."""
        deadline = time.monotonic() + self.timeout_s
        self.client.poll(0)
        self._diagnosis.refusal = None
        while not wait([request], 0.05).done:
            self.client.poll(0)
            if self._diagnosis.refusal or time.monotonic() > deadline:
                raise self._unanswered()
        try:
            return request.result()
        except KafkaException as error:
            if error.args[0].code() in NO_ANSWER:
                self.client.poll(0)  # so that the diagnosis hears why
                raise self._unanswered() from None
            raise Declined(task, error.args[0]) from None

    def offset(self, request: Future[ListOffsetsResultInfo], topic: str) -> int:
        """Wait for a partition's first or last offset. The client gives a negative one if its leader is silent."""
        offset: int = self.answer(request, f"list the offsets of {topic}").offset
        if offset < 0:
            raise self._unanswered()
        return offset

    def _unanswered(self) -> Unavailable:
        return Unavailable(self._diagnosis.silence(), cause=None if self._diagnosis.refusal else "kafka_unreachable")

    def describe(self, topic: str) -> TopicDescription | None:
        requests = self.client.describe_topics(
            TopicCollection([topic]), include_authorized_operations=True, request_timeout=self.timeout_s
        )
        try:
            description: TopicDescription = self.answer(requests[topic], f"describe topic {topic}")
        except Declined as error:
            if error.code == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return None
            raise
        return description

    def obstacle(self, topic: str) -> str | None:
        """Return why this client could not write that topic now, or None."""
        denied = (
            f"this Kafka principal is denied writing to topic {topic}: "
            "name it in DUECOURSE_KAFKA_PRODUCER_PRINCIPAL, and run `duecourse topics apply`"
        )
        try:
            description = self.describe(topic)
        except Declined as error:
            return denied if error.code == KafkaError.TOPIC_AUTHORIZATION_FAILED else str(error)
        if description is None:
            return f"topic {topic} does not exist: run `duecourse topics apply`"
        allowed = description.authorized_operations
        if allowed and not {AclOperation.WRITE, AclOperation.ALL} & set(allowed):
            return denied
        return None
