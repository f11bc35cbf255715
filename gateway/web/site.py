"""Serves the web app's files, and signs browsers in. Nothing here returns a fleet's data."""

from functools import cache
from pathlib import Path

import orjson

from ...actors.api.services import Services
from ...storage.errors import MootError
from ..access.admission import check_site, offered_token
from ..protocol.websocket import PATH
from .http_messages import Head, Response

LOGIN_PATH = f"{PATH}/login"

_CONTENT_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


def respond(services: Services, head: Head) -> Response:
    """Serve a file of the web app, or exchange a login secret for a browser's token."""
    check_site(services, head.headers)
    path = head.path
    if (head.method, path) == ("POST", LOGIN_PATH):
        secret = offered_token(head.headers)
        token = services.tokens.browsers.exchange(secret, services.clock.wall())
        return Response("application/json", orjson.dumps({"token": token}))
    if head.method in ("GET", "HEAD") and path in _files():
        return _files()[path]
    raise MootError("not-found", f"The web app is at /, and {PATH} takes a WebSocket or a POST.")


@cache
def _files() -> dict[str, Response]:
    """Return the app's files by path, so that no request's path ever reaches the file system."""
    folder = Path(__file__).with_name("static")
    files = {
        f"/{file.relative_to(folder)}": Response(content_type, file.read_bytes())
        for suffix, content_type in _CONTENT_TYPES.items()
        for file in folder.rglob(f"*{suffix}")
    }
    return files | {"/": files["/index.html"]}
