"""The header with which a standby identifies itself when it relays a client to the leader.

The header gives the client no rights. It makes `daemon.status`, links and the allowed origins those
of the standby. It is signed, so that a page cannot use it to choose its own origin.
"""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from copy import copy

import orjson
from attrs import asdict, evolve

from ...actors.api.parts import GatewayAddress, Services, Standby
from ...actors.api.tokens import fingerprint, matches
from ...storage.errors import MootError

HEADER = "moot-standby"


def add_standby_header(
    request: bytes, signing_secret: str, entrance: GatewayAddress, standby: Standby
) -> bytes:
    """Return the request with the standby's signed header inserted after its first line."""
    content = [entrance.socket, entrance.url, entrance.origins, asdict(standby)]
    text = b64encode(orjson.dumps(content)).decode()
    signature = fingerprint(signing_secret, _signed(text))
    return request.replace(b"\n", f"\n{HEADER}: {text}.{signature}\r\n".encode(), 1)


def apply_standby_header(services: Services, headers: Mapping[str, str]) -> Services:
    """Return the runtime's services as seen from the gateway that the client connected to."""
    if HEADER not in headers:
        return services
    text, _, signature = headers[HEADER].partition(".")
    if not matches(signature, services.tokens.fingerprint(_signed(text))):
        raise MootError(
            "unreachable",
            "A standby passed this on to a daemon of another fleet. See [gateway] advertise.",
        )
    socket, url, origins, standby = orjson.loads(b64decode(text))
    advertised = services.gateway.entrance.advertised
    gateway = copy(services.gateway)
    gateway.open(
        GatewayAddress(socket, url, origins, standby=Standby(**standby), advertised=advertised)
    )
    return evolve(services, gateway=gateway)


def _signed(text: str) -> bytes:
    return f"{HEADER} {text}".encode()
