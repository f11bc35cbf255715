"""Where a client connects, and as whom. The CLI loads this at start-up, so it imports little."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress

from ...actors.base.fast_imports import Any, json
from ...actors.base.home import Home, default_home, read_if_there
from ...actors.base.repositories import repository_of
from ...storage.addresses import NAMED_PREFIX
from ...storage.errors import MootError
from ..protocol.websocket import ITSELF, PATH, CloseCode
from .variables import SESSION_VARIABLES, client_variables

Json = dict[str, Any]

RECONNECT_SECONDS = 30
# A run that cannot report its result has wasted its work, so it waits longer. It still gets the
# error before the two minutes after which an agent's shell tool may end a command.
RECONNECT_SECONDS_IN_RUN = 100

_DETOUR_SECONDS = 300


class NoDaemon(MootError):
    """Nothing answers at the endpoint, or the connection was lost. A retry may help."""

    def __init__(self, where: str, why: object) -> None:
        self.why = str(why)
        super().__init__(
            "unreachable",
            f"No moot daemon answers at {where} ({why}). Start one with `moot daemon start`.",
        )


class Unresponsive(NoDaemon):
    """The endpoint exists but stays silent, so starting another daemon would not help."""

    def __init__(self, where: str, pid: str = "") -> None:
        self.why = "it does not respond"
        message = f"The daemon at {where} does not respond: it is frozen or overloaded."
        if pid:
            message += (
                f" It is process {pid}. If it was suspended, `kill -CONT {pid}` lets it go on."
                f" `kill -KILL {pid}` ends it, and loses nothing that it confirmed."
            )
        MootError.__init__(self, "unreachable", message)


class NotServing(Unresponsive):
    """The endpoint answers but cannot serve yet, like a standby with no leader, or a proxy."""

    def __init__(self, code: str, message: str) -> None:
        self.why = message
        MootError.__init__(self, code, message)


class TokenReplaced(MootError):
    """A token from the operator's file was refused, and the file now has another."""

    def __init__(self) -> None:
        super().__init__("unauthorized", "The operator's token has been replaced.")


class Endpoint:
    """The address of a daemon, and the identity with which to connect to it.

    Without a `token` the operator's is used, and `query` may name a session to act as.
    `project_query` selects the operator's project, by name or by folder. `url` may list several
    gateways, with commas; `host`, `port` and `secure` are those of the first.
    """

    def __init__(
        self,
        home: Home,
        url: str = "",
        token: str = "",
        query: Mapping[str, str] = {},
        project_query: Mapping[str, str] = {},
    ) -> None:
        self.home = home
        self.url = url
        self.token = token.strip()
        self.query = query
        self.project_query = project_query
        self._offered_token = ""
        listed = [one.strip() for one in url.split(",") if one.strip()]
        self._urls = list(dict.fromkeys(listed)) or [url]
        addresses = [_parse_url(one) for one in self._urls] if url else [("localhost", 0, False)]
        self.host, self.port, self.secure = addresses[0]

    @classmethod
    def from_environment(cls, acting_as: str = "", project: str = "") -> "Endpoint":
        """Return the endpoint that moot's variables describe. The arguments take precedence."""
        variables = client_variables()
        token = variables.get("MOOT_TOKEN", "")
        query = {"as": acting_as} if acting_as else {}
        for id_variable, name_variable in SESSION_VARIABLES:
            id, name = variables.get(id_variable, ""), variables.get(name_variable, "")
            if (id or name) and not (query or token):
                query = {"session_id": id, "session_name": name}
        project = project or os.environ.get("MOOT_PROJECT", "")
        project_query = {"project": project} if project else {} if token else _current_folder()
        home, url = Home(default_home(variables)), variables.get("MOOT_URL", "")
        return cls(home, url, token, query, project_query)

    def acting_as(self, session: str) -> "Endpoint":
        return self.with_query({"as": session})

    def with_query(self, query: Mapping[str, str]) -> "Endpoint":
        return Endpoint(self.home, self.url, self.token, query, self.project_query)

    def for_daemon_control(self) -> "Endpoint":
        """Return an endpoint at which a standby answers the `daemon.*` calls itself."""
        # Finding the project would need the database, which may be down.
        project_query: Mapping[str, str] = self.project_query if self.query else {}
        query = {**self.query, ITSELF: "yes"}
        return Endpoint(self.home, self.url, self.token, query, project_query)

    def with_token(self, token: str) -> "Endpoint":
        return Endpoint(self.home, self.url, token)

    def in_project(self, project: str) -> "Endpoint":
        return Endpoint(self.home, self.url, self.token, self.query, {"project": project})

    def gateways(self) -> list["Endpoint"]:
        """Return an endpoint for each gateway, in the order in which to try them."""
        urls = self._urls
        if len(urls) > 1 and (preferred := self._preferred()) in urls:
            first = urls.index(preferred)
            urls = urls[first:] + urls[:first]
        identity = self.token, self.query, self.project_query
        return [Endpoint(self.home, url, *identity) for url in urls]

    def save_as_preferred(self) -> None:
        """Make this machine's next commands start at this gateway, and so skip a silent one."""
        with suppress(OSError), open(self.home.file("detour"), "w", encoding="utf-8") as file:
            file.write(self.url)

    def _preferred(self) -> str:
        """Return the URL of the gateway that was recently saved as preferred, or ""."""
        path = self.home.file("detour")
        with suppress(OSError, ValueError):
            if time.time() < os.stat(path).st_mtime + _DETOUR_SECONDS:
                return read_if_there(path)
        return ""

    @property
    def is_operator(self) -> bool:
        """Whether the caller is the operator, even if acting as a session."""
        return not (self.token or "session_id" in self.query)

    @property
    def is_in_run(self) -> bool:
        """Whether the caller is a process that moot started for a session."""
        return bool(self.token) and "MOOT_SESSION_ID" in client_variables()

    @property
    def reconnect_timeout(self) -> float:
        return RECONNECT_SECONDS_IN_RUN if self.is_in_run else RECONNECT_SECONDS

    @property
    def has_named_token(self) -> bool:
        return self.token.startswith(NAMED_PREFIX)

    @property
    def where(self) -> str:
        return self.url or self.home.socket

    @property
    def host_header(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.url else host

    @property
    def target(self) -> str:
        """The path and query of the handshake, which identify the caller and its machine."""
        query = {"pid": str(os.getpid()), **self.project_query, **self.query}
        with suppress(OSError, ValueError):  # a sandbox may hide the state folder
            query["machine"] = read_if_there(self.home.machine)
        if not query.get("machine"):
            query["hostname"] = os.uname().nodename
        return PATH + "?" + "&".join(f"{name}={_quote(value)}" for name, value in query.items())

    def authorization(self) -> str:
        """Return the Authorization header. Only this machine gets the operator's stored token."""
        if not self.token and self.host not in ("localhost", "127.0.0.1", "::1"):
            raise MootError(
                "unauthorized", f"{self.host} is another machine, so it needs its own MOOT_TOKEN."
            )
        try:
            token = self.token or read_if_there(self.home.operator_token)
        except OSError as error:
            raise MootError("unauthorized", f"Cannot read the token: {error}.") from None
        if not (token.isascii() and token.isprintable()):
            raise MootError("unauthorized", "MOOT_TOKEN has characters that no token has.")
        self._offered_token = token
        return f"Bearer {token}"

    def rejection_error(self, status: int, body: bytes) -> MootError:
        """Return the error for the response that rejected this endpoint's last handshake."""
        if status == 401 and not self.token:
            with suppress(OSError):
                if read_if_there(self.home.operator_token) != self._offered_token:
                    return TokenReplaced()
        return refusal(status, body)

    def closing_error(self, code: int, reason: str) -> MootError:
        """Return the error for a Close frame from the daemon."""
        is_final = code == CloseCode.HOME_GONE
        return home_is_gone(reason) if is_final else NoDaemon(self.where, "it went away")

    def failure(self, error: BaseException) -> MootError:
        """Return the error for a connection to this endpoint that failed with `error`."""
        if not isinstance(error, OSError):
            return error if isinstance(error, MootError) else NoDaemon(self.where, "it went away")
        if isinstance(error, PermissionError):
            return MootError(
                "sandboxed",
                f"Not permitted to connect to {self.where}. This is usually an agent's sandbox: "
                "allow that connection in the sandbox's settings, or use the `moot mcp` tools.",
            )
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return MootError(
                "unreachable",
                f"The certificate of {self.where} is not trusted ({error}). "
                "If it is your own, set SSL_CERT_FILE to it, or to its authority's.",
            )
        if isinstance(error, TimeoutError | BlockingIOError):  # the latter: a full listen queue
            return self.unresponsive_error()
        return NoDaemon(self.where, error.strerror or error)

    def unresponsive_error(self) -> Unresponsive:
        pid = ""
        if not self.url:
            with suppress(OSError):
                pid = read_if_there(self.home.lock)
        return Unresponsive(self.where, pid)


def refusal(status: int, body: bytes) -> MootError:
    """Return the error in the body of a rejected handshake."""
    kind = NotServing if status in (502, 503, 504) else MootError
    try:
        content = json.loads(body)
        return kind(content["code"], content["error"])
    except (ValueError, KeyError, TypeError):
        is_proxy = kind is NotServing
        what = "A proxy cannot reach the gateway" if is_proxy else "That is not a moot gateway"
        return kind("unreachable", f"{what}: it answered HTTP {status}.")


def home_is_gone(reason: str) -> MootError:
    """Return an error that is never retried, since a later daemon there may serve another fleet."""
    return MootError("home-gone", f"{reason} Check MOOT_HOME, and run the command again.")


def _current_folder() -> dict[str, str]:
    """Return the query parameters for the current folder and its repository, if it exists."""
    try:
        folder = os.getcwd()
    except OSError:  # it has been deleted
        return {}
    return {"folder": folder, "repository": repository_of(folder)}


def _quote(value: str) -> str:
    return "".join(f"%{byte:02x}" for byte in os.fsencode(value))


def _parse_url(url: str) -> tuple[str, int, bool]:
    """Return a gateway URL's host, port and whether it uses TLS."""
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(url)
        if parts.scheme in ("ws", "wss") and parts.hostname:
            secure = parts.scheme == "wss"
            return parts.hostname, parts.port or (443 if secure else 80), secure
    except ValueError:
        pass
    raise MootError("invalid", f"{url!r} is not a gateway's URL, such as ws://127.0.0.1:7400/v1.")
