"""NATS JetStream: a stream on file for each topic, and push consumers that need no acks."""

import re

import orjson

from moot.storage.addresses import new_key
from tests.benchmarks.bodies import BODY_BYTES

from .client import Client, split_records

_RECORD = re.compile(
    rf"HMSG [^\r]+\r\nNATS/1.0\r\n[^\r]+\r\n\r\n(.{{{BODY_BYTES}}})\r\n"
    r"|(?<!H)MSG [^\r]+\r\n([^\r]+)\r\n"
    r"|(PING)\r\n"
    r"|INFO [^\r]+\r\n",
    re.DOTALL,
)


class NatsClient(Client):
    def __init__(self, port):
        super().__init__(port)
        self._unparsed = ""
        self._answers = []
        self._inbox = f"_INBOX.{new_key()}"
        self._send(f'CONNECT {{"verbose":false,"headers":true}}\r\nSUB {self._inbox} 1\r\n')

    def create(self, topic):
        self._ask(f"STREAM.CREATE.{topic}", name=topic, subjects=[topic], storage="file")

    def _publish(self, topic, bodies):
        # Nats-Msg-Id is what a key is to moot: a retry with it is stored once.
        size = len(f"NATS/1.0\r\nNats-Msg-Id: {new_key()}\r\n\r\n")
        head = f"HPUB {topic} {self._inbox} {size} {size + BODY_BYTES}\r\nNATS/1.0\r\nNats-Msg-Id: "
        self._send("".join([f"{head}{new_key()}\r\n\r\n{body}\r\n" for body in bodies]))

    def subscribe(self, topic):
        subject = f"{self._inbox}.feed"
        self._send(f"SUB {subject} 2\r\n")
        config = {"deliver_subject": subject, "ack_policy": "none", "mem_storage": True}
        self._ask(f"CONSUMER.CREATE.{topic}", stream_name=topic, config=config)

    def _ask(self, verb, **request):
        payload = orjson.dumps(request).decode()
        self._send(f"PUB $JS.API.{verb} {self._inbox} {len(payload)}\r\n{payload}\r\n")
        while not self._answers:
            self.receive()
        self._answers.clear()

    def _send(self, text):
        self.socket.sendall(text.encode())

    def _parse(self, data):
        text = self._unparsed + data.decode()
        (bodies, replies, pings), self._unparsed = split_records(_RECORD, text)
        self._deliver(list(filter(None, bodies)))
        for reply in map(orjson.loads, filter(None, replies)):
            assert "error" not in reply, reply
            if "seq" in reply:
                self.confirmed.append(reply["seq"])
            else:
                self._answers.append(reply)
        if any(pings):
            self._send("PONG\r\n")
