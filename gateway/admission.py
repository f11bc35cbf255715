"""Decides who a handshake is from, or refuses it."""

from collections.abc import Mapping
from urllib.parse import parse_qsl, urlsplit

from ..actors.caller import Caller
from ..actors.codec import parse
from ..actors.hub import Hub
from ..actors.methods.sessions import Register
from ..storage.errors import MootError
from .endpoint import PATH

STATUS_CODES = {"unauthorized": 401, "forbidden": 403, "not-found": 404, "unknown-target": 404}


async def identify(hub: Hub, target: str, headers: Mapping[str, str]) -> Caller:
    """`headers` has its names in lower case."""
    url = urlsplit(target)
    if url.path != PATH:
        raise MootError("not-found", f"The gateway is at {PATH}.")
    origin = headers.get("origin")
    if origin is not None and origin not in own_origins(hub):
        raise MootError("forbidden", "That Origin is not allowed. See [gateway] origins.")
    query = dict(parse_qsl(url.query))
    scheme, _, token = headers.get("authorization", "").partition(" ")
    pid = query.get("pid", "")
    caller = Caller.with_token(
        hub,
        token.strip() if scheme.lower() == "bearer" else "",
        int(pid) if pid.isdecimal() and len(pid) < 11 else 0,
    )
    if "as" in query:
        return caller.acting_as(parse(query["as"], str))
    if caller.is_operator and ("session_id" in query or "session_name" in query):
        return caller.acting_as(await _registered(caller, query))
    return caller


async def _registered(operator: Caller, query: Mapping[str, str]) -> str:
    params = {"id": query.get("session_id", ""), "name": query.get("session_name", "")}
    register = parse(params, Register)
    with operator.hub.reading() as store:
        known = register.known(store)
    return (known or await register.run(operator)).id


def own_origins(hub: Hub) -> set[str]:
    url = urlsplit(hub.url)
    scheme = "https" if url.scheme == "wss" else "http"
    hosts = (url.netloc, f"localhost:{url.port}", f"127.0.0.1:{url.port}")
    return {*(f"{scheme}://{host}" for host in hosts), *hub.config.gateway.origins}
