"""The header with which a standby says who it is, as it passes a client on to the leader.

It gives the client no right. It makes `daemon.status`, links and the allowed origins the
standby's own, and is signed so that no page can choose its own origin by it.
"""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from copy import copy

import orjson
from attrs import asdict, evolve

from ...actors.api.parts import Entrance, Parts, Standby
from ...actors.api.tokens import fingerprint, matches
from ...storage.errors import MootError

HEADER = "moot-standby"


def referred(request: bytes, signing_secret: str, entrance: Entrance, standby: Standby) -> bytes:
    """The request as it came, with the header after its first line."""
    content = [entrance.socket, entrance.url, entrance.origins, asdict(standby)]
    text = b64encode(orjson.dumps(content)).decode()
    signature = fingerprint(signing_secret, _signed(text))
    return request.replace(b"\n", f"\n{HEADER}: {text}.{signature}\r\n".encode(), 1)


def as_referred(parts: Parts, headers: Mapping[str, str]) -> Parts:
    """The runtime as it looks from the gateway that the client came to."""
    if HEADER not in headers:
        return parts
    text, _, signature = headers[HEADER].partition(".")
    if not matches(signature, parts.tokens.fingerprint(_signed(text))):
        raise MootError(
            "unreachable",
            "A standby passed this on to a daemon of another fleet. See [gateway] advertise.",
        )
    socket, url, origins, standby = orjson.loads(b64decode(text))
    advertised = parts.gateway.entrance.advertised
    gateway = copy(parts.gateway)
    gateway.open(Entrance(socket, url, origins, standby=Standby(**standby), advertised=advertised))
    return evolve(parts, gateway=gateway)


def _signed(text: str) -> bytes:
    return f"{HEADER} {text}".encode()
