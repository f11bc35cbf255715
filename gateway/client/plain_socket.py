"""A small blocking WebSocket client (RFC 6455). A library would triple the CLI's start-up time."""

import math
import os
import time
from binascii import b2a_base64
from contextlib import suppress

from ...actors.base.fast_imports import raw_socket
from ...actors.base.limits import FRAME_BYTES
from ...storage.errors import MootError
from ..protocol import websocket as ws
from .endpoint import Endpoint, home_is_gone
from .route import SEARCH_SECONDS

_LATE_SECONDS = 3  # how long past a deadline the daemon may stay silent
_POLL_SECONDS = 0.01
_LONGEST_HEAD = 64 << 10


class PlainSocket:
    """A blocking WebSocket connection. Any failure of the connection is an `OSError`.

    After `quiet_seconds` without a byte it sends a ping, and after three times that it gives up.
    Past `deadline`, a time on the monotonic clock, it gives up on a silent daemon quickly, but
    still waits for one that answers pings.
    """

    def __init__(self, connected: raw_socket.socket, deadline: float, quiet_seconds: float) -> None:
        self.deadline = deadline
        self.quiet_seconds = quiet_seconds
        self.daemon_version = ""
        self._socket = connected
        self._buffer = bytearray()
        self._upgraded = False
        self._sent_at = math.inf

    @classmethod
    def open(
        cls, endpoint: Endpoint, deadline: float = math.inf, timeout: float = SEARCH_SECONDS
    ) -> "PlainSocket":
        connected = _connect(endpoint, min(timeout, _time_until(deadline, _LATE_SECONDS)))
        self = cls(connected, deadline, timeout)
        try:
            self._handshake(endpoint)
        except BaseException:
            self.close()
            raise
        return self

    def close(self) -> None:
        with suppress(OSError):  # closing alone would not wake a thread that is reading
            self._socket.shutdown(raw_socket.SHUT_RDWR)
        self._socket.close()

    def send(self, text: bytes) -> None:
        self._send(ws.TEXT, text)

    def receive(self) -> bytes:
        """Return the next whole text message, answering pings meanwhile. Raise at a Close."""
        message = b""
        while True:
            first, length = self._read(2)
            if length > 125:
                length = int.from_bytes(self._read(2 if length == 126 else 8))
            if len(message) + length > FRAME_BYTES:
                raise ConnectionError("it sent an oversize frame")
            payload, opcode = self._read(length), first & 0x0F
            if opcode == ws.PING:
                self._send(ws.PONG, payload)
            elif opcode == ws.CLOSE:
                if int.from_bytes(payload[:2]) == ws.CloseCode.HOME_GONE:
                    raise home_is_gone(payload[2:].decode(errors="replace"))
                raise ConnectionError("it closed the connection")
            elif opcode in (ws.TEXT, ws.CONTINUATION):
                message += payload
                if first & ws.FINAL:
                    return message

    def _handshake(self, endpoint: Endpoint) -> None:
        """Upgrade to a WebSocket and note the daemon's version, or raise its rejection."""
        self._socket.sendall(
            f"GET {endpoint.target} HTTP/1.1\r\n"
            f"Host: {endpoint.host_header}\r\n"
            "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
            f"Sec-WebSocket-Key: {b2a_base64(os.urandom(16), newline=False).decode()}\r\n"
            f"Authorization: {endpoint.authorization()}\r\n\r\n".encode()
        )
        while (end := self._buffer.find(b"\r\n\r\n")) < 0 and len(self._buffer) < _LONGEST_HEAD:
            self._fill()
        head = self._read(end + 4).lower()
        status = head[9:12]
        if not (head.startswith(b"http/1.") and status.isdigit()):
            raise MootError("unreachable", f"{endpoint.where} does not speak HTTP.")
        if status != b"101":
            length = _header(head, b"content-length")
            body = self._read(min(int(length), _LONGEST_HEAD)) if length.isdigit() else b""
            raise endpoint.rejection_error(int(status), body)
        self._upgraded = True
        self.daemon_version = _header(head, ws.VERSION_HEADER).decode("latin-1")

    def _send(self, opcode: int, payload: bytes) -> None:
        """Send one masked frame. A stalled send times out only if the daemon is silent too."""
        size = len(payload)
        mask = os.urandom(4)
        masked = int.from_bytes(payload) ^ int.from_bytes((mask * (size // 4 + 1))[:size])
        rest = memoryview(ws.frame_head(opcode, size, ws.MASKED) + mask + masked.to_bytes(size))
        while rest:
            timeout = min(3 * self.quiet_seconds, _time_until(self.deadline, _LATE_SECONDS))
            self._socket.settimeout(timeout)
            try:
                rest = rest[self._socket.send(rest) :]
            except TimeoutError:
                # While a message crosses a slow link, the daemon sends heartbeats.
                if not self._receive_within(_POLL_SECONDS):
                    raise
        self._sent_at = time.monotonic()

    def _read(self, count: int) -> bytes:
        while len(self._buffer) < count:
            self._fill()
        taken = bytes(self._buffer[:count])
        del self._buffer[:count]
        return taken

    def _fill(self) -> None:
        """Receive more bytes into the buffer, and ping a daemon that is quiet."""
        if self._buffer and time.monotonic() - self._sent_at > self.quiet_seconds:
            self._send(ws.PONG, b"")  # a heartbeat: the daemon's pings are queued behind this frame
            return
        attempts, had = 3 if self._upgraded else 1, len(self._buffer)
        for _ in range(attempts):
            left = _time_until(self.deadline, _LATE_SECONDS / attempts)
            if not self._receive_within(min(self.quiet_seconds, left)) and self._upgraded:
                self._send(ws.PING, b"")
            if len(self._buffer) > had:
                return
        raise TimeoutError("it does not respond")

    def _receive_within(self, seconds: float) -> bool:
        """Add incoming bytes to the buffer, and return whether any came within `seconds`."""
        self._socket.settimeout(seconds)
        try:
            data = self._socket.recv(1 << 16)
        except TimeoutError:
            return False
        if not data:
            raise ConnectionError("it closed the connection")
        self._buffer += data
        return True


def _header(head: bytes, name: bytes) -> bytes:
    return head.partition(b"\n%b:" % name)[2].partition(b"\r")[0].strip()


def _time_until(deadline: float, late: float) -> float:
    """Return how long one step may take, if it may end `late` seconds past the deadline."""
    return max(0, deadline - time.monotonic()) + late


def _connect(endpoint: Endpoint, timeout: float) -> raw_socket.socket:
    if endpoint.url:
        import socket

        connected = socket.create_connection((endpoint.host, endpoint.port), timeout)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if not endpoint.secure:
            return connected
        import ssl

        return ssl.create_default_context().wrap_socket(connected, server_hostname=endpoint.host)
    connected = raw_socket.socket(raw_socket.AF_UNIX)
    try:
        connected.settimeout(timeout)
        connected.connect(endpoint.home.socket)
    except BaseException:
        connected.close()
        raise
    return connected
