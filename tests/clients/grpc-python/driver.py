"""Drives the official gRPC SDK for Python: one JSON request per line in, one JSON answer per line out."""

import json
import logging
import os
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import rocketmq
from rocketmq.grpc_protocol import FilterType
from rocketmq.v5.log import logger
from rocketmq.v5.util import Misc

Json = dict[str, Any]


class Checker(rocketmq.TransactionChecker):
    """Answers with the message's property "verdict"."""

    def check(self, message: rocketmq.Message) -> Any:
        return rocketmq.TransactionResolution.Value(
            message.properties.get("verdict", "TRANSACTION_RESOLUTION_UNSPECIFIED")
        )


class Listener(rocketmq.MessageListener):
    """Fails a message "failures" times, and takes "work_ms" over it."""

    def __init__(self, inbox: deque[Json]) -> None:
        self.inbox = inbox
        # When this SDK retries a message in order by itself, it does not count the attempt.
        self.calls: Counter[str] = Counter()

    def consume(self, message: rocketmq.Message) -> rocketmq.ConsumeResult:
        self.inbox.append(describe(message))
        time.sleep(int(message.properties.get("work_ms", 0)) / 1000)
        self.calls[message.message_id] += 1
        fails = self.calls[message.message_id] <= int(message.properties.get("failures", 0))
        return rocketmq.ConsumeResult.FAILURE if fails else rocketmq.ConsumeResult.SUCCESS


class LoggedErrors(logging.Handler):
    """Why it has got no route, the SDK tells only its log."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.texts: deque[str] = deque(maxlen=8)

    def emit(self, record: logging.LogRecord) -> None:
        self.texts.append(record.getMessage())


def describe(message: rocketmq.Message) -> Json:
    if message.corrupted:
        raise ValueError(f"the SDK finds message {message.message_id} corrupted")
    return {
        "id": message.message_id,
        "attempt": message.delivery_attempt,
        "arrival_ms": time.time_ns() // 1_000_000,
        "topic": message.topic,
        "body": message.body.decode(),
        "tag": message.tag,
        "keys": sorted(message.keys),
        "properties": dict(message.properties),
        "group": message.message_group,
        "deliver_ms": message.delivery_timestamp or None,
    }


class Clients:
    """One producer and one consumer. TLS is off unless it is turned on."""

    def __init__(self, request: Json) -> None:
        credentials = rocketmq.Credentials(request["access_key"] or "", request["secret_key"] or "")
        self.configuration = rocketmq.ClientConfiguration(request["endpoint"], credentials, "", request["timeout_s"])
        self.tls = bool(request["tls"])
        self.producer = rocketmq.Producer(self.configuration, checker=Checker(), tls_enable=self.tls)
        self.consumer: Any = None
        self.inbox: deque[Json] = deque()
        self.unsettled: dict[tuple[str, int], rocketmq.Message] = {}

    def send(self, request: Json) -> Json:
        if not self.producer.is_running:
            self.producer.startup()
        message: Any = rocketmq.Message()
        message.topic, message.body = request["topic"], request["body"].encode()
        for key in request["keys"]:
            message.keys = key
        for name, value in request["properties"].items():
            message.add_property(name, value)
        if request["tag"]:
            message.tag = request["tag"]
        if request["group"]:
            message.message_group = request["group"]
        if request["deliver_ms"]:
            message.delivery_timestamp = request["deliver_ms"] // 1000
        transaction: Any = self.producer.begin_transaction() if request["transaction"] else None
        receipt = self.producer.send(message, transaction)
        if request["transaction"] == "commit":
            transaction.commit()
        if request["transaction"] == "rollback":
            transaction.rollback()
        return {"id": receipt.message_id, "recall_handle": receipt.recall_handle or ""}

    def declare(self, request: Json) -> bool:
        self.producer = rocketmq.Producer(self.configuration, {request["topic"]}, Checker(), self.tls)
        return True

    def recall(self, request: Json) -> str:
        return str(self.producer.recall_message(request["topic"], request["handle"]))

    def subscribe(self, request: Json) -> bool:
        kind = FilterType.SQL if request["sql"] else FilterType.TAG
        group, topics = request["group"], {request["topic"]: rocketmq.FilterExpression(request["filter"], kind)}
        if request["style"] == "push":
            listener = Listener(self.inbox)
            self.consumer = rocketmq.PushConsumer(self.configuration, group, listener, topics, tls_enable=self.tls)
        else:
            self.consumer = rocketmq.SimpleConsumer(self.configuration, group, topics, 1, tls_enable=self.tls)
        self.consumer.startup()
        return True

    def received(self, _: Json) -> list[Json]:
        messages = [self.inbox.popleft() for _ in range(len(self.inbox))]
        if isinstance(self.consumer, rocketmq.SimpleConsumer):
            for message in self.consumer.receive(32, 600) or []:
                self.unsettled[message.message_id, message.delivery_attempt] = message
                messages.append(describe(message))
        return messages

    def settle(self, request: Json) -> bool:
        message = self.unsettled[request["id"], request["attempt"]]
        if request["invisible_s"] is None:
            self.consumer.ack(message)
        else:
            self.consumer.change_invisible_duration(message, request["invisible_s"])
        return True

    def unsubscribe(self, _: Json) -> bool:
        threading.Thread(target=self.consumer.shutdown).start()
        return True


def refuse_sockets(event: str, _: object) -> None:
    """gRPC's own sockets are not Python's, and the SDK has nowhere else to go."""
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        raise PermissionError("the driver allows no connection but gRPC's")


def main() -> None:
    # To learn its own address, the SDK would aim a socket at a public host.
    setattr(Misc, "get_local_ip", staticmethod(lambda: "127.0.0.1"))  # noqa: B010
    sys.addaudithook(refuse_sockets)
    answers, sys.stdout = sys.stdout, sys.stderr
    clients, logged = None, LoggedErrors()
    logger.addHandler(logged)
    for line in sys.stdin:
        request = json.loads(line)
        answer: Json = {"Ok": True}
        logged.texts.clear()
        try:
            if request["verb"] == "version":
                answer = {"Ok": version("rocketmq-python-client")}
            elif request["verb"] == "connect":
                clients = Clients(request)
            else:
                verb: Callable[[Json], object] = getattr(clients, request["verb"])
                answer = {"Ok": verb(request)}
        except Exception as error:  # noqa: BLE001
            answer = {"Err": f"{type(error).__name__}: {error}; logged: {list(logged.texts)}"}
        print(json.dumps(answer), file=answers, flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
