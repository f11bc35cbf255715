"""Identifies the caller of a request, and checks a browser's origin."""

import os
import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from copy import copy
from urllib.parse import parse_qsl, urlsplit

import orjson
from attrs import asdict, evolve

from ...actors.api.caller import Caller
from ...actors.api.methods.session_registration import Register
from ...actors.api.services import GatewayAddress, Services, Standby
from ...actors.api.tokens import BROWSER_PREFIX, fingerprint, matches
from ...actors.base.codec import parse
from ...actors.base.validation import check_machine, normalize_origin
from ...actors.config.settings import Gateway
from ...storage.errors import MootError

_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}
# A page cannot set a handshake's headers, so it offers its token as a second subprotocol.
SUBPROTOCOL = "moot.v1"
_BEARER_SUBPROTOCOL = "moot.bearer."
# A standby identifies itself with this header when it relays a client. It gives the client no
# rights, and makes `daemon.status`, links and the allowed origins those of the standby. It is
# signed, so that a page cannot use it to choose its own origin.
STANDBY_HEADER = "moot-standby"
_UNKNOWN_MACHINE = "unknown"
_LOOPBACK_HOST = re.compile(r"(localhost|127\.[\d.]+|\[::1\])(:\d+)?")


async def identify(services: Services, target: str, headers: Mapping[str, str]) -> Caller:
    """Return the caller that a request's token and query name. Header names are in lower case."""
    token = offered_token(headers)
    if "origin" in headers or token.startswith(BROWSER_PREFIX):
        check_site(services, headers)
    query = dict(parse_qsl(target.partition("?")[2]))
    pid = query.get("pid", "")
    number = int(pid) if pid.isdecimal() and len(pid) < 11 else 0
    caller = await Caller.with_token(services, token, number)
    where = (parse(query.get(name, ""), str) for name in ("project", "folder", "repository"))
    caller = await caller.in_project(*where)
    if "as" in query:
        caller = await caller.acting_as(parse(query["as"], str))
    elif caller.role == "operator" and ("session_id" in query or "session_name" in query):
        caller = await caller.acting_as(await _register_session(caller, query))
    caller.machine = _machine_of(query, headers) or services.machine
    return caller


def _machine_of(query: Mapping[str, str], headers: Mapping[str, str]) -> str:
    """Return the id of the client's machine, or "" if it is the daemon's own.

    The peer's address is no help, since a standby relays connections. A client without a machine id
    sends its hostname, because a tunnel also appears as `localhost`.
    """
    if machine := query.get("machine"):
        check_machine(machine)
        return machine
    is_local = _LOOPBACK_HOST.fullmatch(headers.get("host", ""))
    has_our_name = query.get("hostname") in (None, os.uname().nodename)
    return "" if is_local and has_our_name else _UNKNOWN_MACHINE


def allowed_origins(listening_at: str, settings: Gateway) -> list[str]:
    """Return the origins from which a browser may connect. The first is for a local browser."""
    url = urlsplit(listening_at)
    scheme = "https" if url.scheme == "wss" else "http"
    bound = _EVERY_ADDRESS.get(url.hostname or "") or url.netloc.rpartition(":")[0]
    own = [f"{scheme}://{host}:{url.port}" for host in (bound, "127.0.0.1", "localhost")]
    return list(dict.fromkeys(map(normalize_origin, [*own, *settings.origins])))


def check_site(services: Services, headers: Mapping[str, str]) -> None:
    """Refuse a page of another site, including one whose name resolves to this machine."""
    allowed = services.gateway.address.origins
    if "origin" in headers and headers["origin"] not in allowed:
        raise MootError("forbidden", "That Origin is not allowed. See [gateway] origins.")
    host = headers.get("host", "")
    if not any(normalize_origin(f"{scheme}://{host}") in allowed for scheme in ("http", "https")):
        raise MootError("forbidden", "That Host is not allowed. See [gateway] origins.")


def offered_token(headers: Mapping[str, str]) -> str:
    """Return the token in the Authorization header or the WebSocket subprotocols, or ""."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        offers = headers.get("sec-websocket-protocol", "")
        token = offers.partition(_BEARER_SUBPROTOCOL)[2].partition(",")[0]
    return token.strip()


async def _register_session(operator: Caller, query: Mapping[str, str]) -> str:
    """Return the id of the session that the query names, registering it if it is new."""
    params = {"id": query.get("session_id", ""), "name": query.get("session_name", "")}
    register = parse(params, Register)
    known = await operator.services.storage.read(
        lambda store: register.find_existing(store, operator)
    )
    return (known or await register.run(operator)).id


def add_standby_header(
    request: bytes, signing_secret: str, address: GatewayAddress, standby: Standby
) -> bytes:
    """Return the request with the standby's signed header inserted after its first line."""
    content = [address.socket, address.url, address.origins, asdict(standby)]
    text = b64encode(orjson.dumps(content)).decode()
    signature = fingerprint(signing_secret, _signed(text))
    return request.replace(b"\n", f"\n{STANDBY_HEADER}: {text}.{signature}\r\n".encode(), 1)


def apply_standby_header(services: Services, headers: Mapping[str, str]) -> Services:
    """Return the runtime's services as seen from the gateway that the client connected to."""
    if STANDBY_HEADER not in headers:
        return services
    text, _, signature = headers[STANDBY_HEADER].partition(".")
    if not matches(signature, services.tokens.fingerprint(_signed(text))):
        raise MootError(
            "unreachable",
            "A standby passed this on to a daemon of another fleet. See [gateway] advertise.",
        )
    socket, url, origins, standby = orjson.loads(b64decode(text))
    advertised = services.gateway.address.advertised
    gateway = copy(services.gateway)
    relay = Standby(**standby)
    gateway.open(GatewayAddress(socket, url, origins, standby=relay, advertised=advertised))
    return evolve(services, gateway=gateway)


def _signed(text: str) -> bytes:
    return f"{STANDBY_HEADER} {text}".encode()
