"""moot: JSON-RPC in WebSocket frames. Every write has a key."""

import os
from base64 import b64encode
from itertools import count

import orjson

from moot.storage.addresses import new_key

from .client import Client

_TEXT, _PING, _PONG = 0x81, 0x89, 0x8A  # each as a whole frame
_MASKED = 0x80


def _request(id, method, params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


class MootClient(Client):
    def __init__(self, port, token, session=""):
        super().__init__(port)
        self._unparsed = bytearray()
        self._ids = count(1)
        self._results = {}  # None while the call is open
        self._shake_hands(port, token, f"/v1?as={session}" if session else "/v1")

    def begin(self, method, **params):
        """Makes a call, and returns the id that `result` takes."""
        id = next(self._ids)
        self._results[id] = None
        self._send(_TEXT, orjson.dumps(_request(id, method, params)))
        return id

    def result(self, id):
        answer = self._answer(id)
        assert "result" in answer, answer
        return answer["result"]

    def refusal(self, method, **params):
        """The code of the error that a call has to end in."""
        return self._answer(self.begin(method, **params))["error"]["data"]["code"]

    def call(self, method, **params):
        return self.result(self.begin(method, **params))

    def write(self, method, **params):
        return self.call(method, key=new_key(), **params)

    def begin_wait(self, method, **params):
        """Like `begin`, but returns only once the daemon has taken the call up."""
        id = self.begin(method, **params)
        self.call("whoami")
        return id

    def subscribe(self, topic):
        self.call("msg.subscribe", topic=topic, all=True)

    def _answer(self, id):
        while self._results[id] is None:
            self.receive()
        return self._results.pop(id)

    def _publish(self, topic, bodies):
        calls = [
            _request(id, "msg.pub", {"topic": topic, "body": body, "key": new_key()})
            for body, id in zip(bodies, self._ids, strict=False)
        ]
        self._send(_TEXT, orjson.dumps(calls if len(calls) > 1 else calls[0]))

    def _shake_hands(self, port, token, target):
        self.socket.sendall(
            f"GET {target} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n"
            "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
            f"Sec-WebSocket-Key: {b64encode(os.urandom(16)).decode()}\r\n"
            f"Authorization: Bearer {token}\r\n\r\n".encode()
        )
        with self.socket.makefile("rb") as response:
            status = response.readline()
            assert status.startswith(b"HTTP/1.1 101"), status
            while response.readline().strip():
                pass

    def _send(self, kind, payload):
        size = len(payload)
        if size < 126:
            head = bytes([kind, _MASKED | size])
        elif size < 1 << 16:
            head = bytes([kind, _MASKED | 126]) + size.to_bytes(2)
        else:
            head = bytes([kind, _MASKED | 127]) + size.to_bytes(8)
        mask = os.urandom(4)
        masked = int.from_bytes(payload) ^ int.from_bytes((mask * (size // 4 + 1))[:size])
        self.socket.sendall(head + mask + masked.to_bytes(size))

    def _parse(self, data):
        buffer = self._unparsed
        buffer += data
        while len(buffer) >= 2:
            kind, size = buffer[:2]
            start = {126: 4, 127: 10}.get(size, 2)
            end = start + (int.from_bytes(buffer[2:start]) if start > 2 else size)
            if len(buffer) < end:
                return
            self._take_frame(kind, buffer[start:end])
            del buffer[:end]

    def _take_frame(self, kind, payload):
        if kind == _PING:
            self._send(_PONG, payload)
            return
        assert kind == _TEXT, f"the daemon sent frame {kind:#x}: {payload[:200]}"
        content = orjson.loads(payload)
        for item in content if isinstance(content, list) else [content]:
            if item.get("id") in self._results:
                self._results[item["id"]] = item
            elif "result" not in item:
                assert item.get("method") == "msg.batch", item
                self._take_batch(item["params"])
            else:
                self._take_confirmation(item["result"])

    def _take_batch(self, batch):
        self._deliver([message["body"] for message in batch["messages"]])

    def _take_confirmation(self, receipt):
        self.confirmed.append(receipt["seq"])


class BulkClient(MootClient):
    """Publishes with `msg.pub_many`, and subscribes with `grouped`."""

    def subscribe(self, topic):
        self.call("msg.subscribe", topic=topic, all=True, grouped=True)

    def _publish(self, topic, bodies):
        params = {"topic": topic, "bodies": bodies, "key": new_key()}
        self._send(_TEXT, orjson.dumps(_request(next(self._ids), "msg.pub_many", params)))

    def _take_batch(self, batch):
        for group in batch["groups"]:
            self._deliver(group["bodies"])

    def _take_confirmation(self, published):
        self.confirmed += range(published["first"]["seq"], published["last"]["seq"] + 1)


class Correspondent(MootClient):
    """What it publishes is sent to a session, which `recipient` names, in place of the topic."""

    def __init__(self, port, token, recipient):
        super().__init__(port, token)
        self._recipient = recipient

    def _publish(self, _topic, bodies):
        [body] = bodies
        params = {"to": self._recipient, "body": body, "key": new_key()}
        self._send(_TEXT, orjson.dumps(_request(next(self._ids), "msg.send", params)))
