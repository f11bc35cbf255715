"""`config.toml`: every setting, its default and its rule."""

import re
import tomllib
from collections.abc import Callable
from functools import lru_cache
from ipaddress import ip_address
from typing import Annotated, Any

from attrs import Factory, asdict, define, evolve, field, frozen

from ...storage.database import is_url
from ...storage.errors import MootError
from ..base.codec import parse
from ..base.home import Home
from ..base.units import parse_duration
from .profiles import BUILT_IN, Profile

_DEFAULT_PAGE_SIZE = 500
_DEFAULT_BUSY_TIMEOUT = "5s"
_NEVER_SECONDS = 1e10


@lru_cache
def seconds(duration: str) -> float:
    """Return a setting's duration in seconds. An empty one is 0."""
    return parse_duration(duration or "0")


def _between(low: int, high: int) -> Callable[[int], None]:
    def check(value: int) -> None:
        if not low <= value <= high:
            raise MootError("invalid", f"{value} is not between {low} and {high}.")

    return check


def _check_busy_timeout(duration: str) -> None:
    if duration and not 0.001 <= seconds(duration) <= 300:
        raise MootError("invalid", f"{duration} is not between 1ms and 5m.")


def _check_approval_timeout(duration: str) -> None:
    if not 0 < seconds(duration) <= seconds("14d"):
        raise MootError("invalid", f"{duration!r} is not above zero and at most 14d.")


def _check_linger(duration: str) -> None:
    if not seconds(duration) > 0:
        raise MootError("invalid", f"{duration!r} is not above zero.")


def _check_host_lease(duration: str) -> None:
    if not 1 <= seconds(duration) <= seconds("14d"):
        raise MootError("invalid", f"{duration!r} is not between 1s and 14d.")


def _matching(pattern: str, example: str) -> Callable[[str], None]:
    def check(text: str) -> None:
        if not re.fullmatch(pattern, text):
            raise MootError("invalid", f"{text!r} is not {example}.")

    return check


_check_prefix = _matching(r"ctrl\+[a-z\]\\^_]", "a key such as ctrl+b")
_check_origin = _matching(r"(?i)https?://[^/\s]+/?", "an origin such as https://moot.example.com")
_check_gateway_url = _matching(
    r"(wss?://([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/|/v1)?)?",
    "a URL such as wss://moot-1.example.com:7400",
)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


Duration = Annotated[str, seconds]
ListLimit = Annotated[int, _between(1, 100_000)]


@frozen
class Messages:
    """The `[messages]` table of config.toml."""

    max_age: Duration = ""
    max_per_stream: int = 0
    conversation_page_size: ListLimit | None = None
    conversation_max_limit: ListLimit = 2000
    jail_list_limit: ListLimit = 2000
    subscriber_buffer: Annotated[int, _between(1, 65536)] = 64
    busy_timeout: Annotated[str, _check_busy_timeout] = _DEFAULT_BUSY_TIMEOUT

    def __attrs_post_init__(self) -> None:
        if (self.conversation_page_size or 0) > self.conversation_max_limit:
            size = f"conversation_page_size ({self.conversation_page_size})"
            limit = f"conversation_max_limit ({self.conversation_max_limit})"
            raise MootError("invalid", f"{size} is above {limit}.")

    @property
    def page_size(self) -> int:
        return self.conversation_page_size or min(_DEFAULT_PAGE_SIZE, self.conversation_max_limit)

    @property
    def busy_seconds(self) -> float:
        return seconds(self.busy_timeout or _DEFAULT_BUSY_TIMEOUT)


@frozen
class Gateway:
    """The `[gateway]` table of config.toml."""

    host: str = "127.0.0.1"
    port: Annotated[int, _between(0, 65535)] = 0
    tls_cert: str = ""
    tls_key: str = ""
    allow_insecure: bool = False
    origins: tuple[Annotated[str, _check_origin], ...] = ()
    advertise: Annotated[str, _check_gateway_url] = ""

    def __attrs_post_init__(self) -> None:
        if not (self.tls_cert or self.allow_insecure or is_loopback(self.host)):
            raise MootError(
                "invalid",
                f"host {self.host!r} is beyond loopback, so tokens would cross the network in the "
                "clear. Set tls_cert and tls_key, or allow_insecure = true.",
            )


@frozen
class Sessions:
    allow_commands: bool = False
    max_depth: int = 5
    max_running: int = 16
    stop_grace: Duration = "5s"
    run_timeout: Duration = ""
    approval_timeout: Annotated[str, _check_approval_timeout] = "12h"
    max_logs_mib: int = 2048


@frozen
class Wake:
    max_hops: int = 100


@frozen
class Liveness:
    """The `[liveness]` table of config.toml."""

    grace: Duration = "30s"
    stall: Duration = "20m"
    linger: Annotated[str, _check_linger] = "30s"
    host_lease: Annotated[str, _check_host_lease] = "1m"

    @property
    def stall_seconds(self) -> float:
        return seconds(self.stall) or _NEVER_SECONDS


def without_its_secret(url: str) -> str:
    return url.partition("://")[0] + "://…"


def _check_alert_url(url: str) -> None:
    if not re.match(r"[A-Za-z][A-Za-z0-9]{0,31}://", url):
        raise MootError("invalid", "It is not an Apprise URL such as ntfys://HOST/TOPIC.")


@frozen
class Alerts:
    urls: tuple[Annotated[str, _check_alert_url], ...] = field(default=(), repr=False)
    command: tuple[str, ...] = field(default=(), repr=False)
    delay: Duration = "30s"
    include_text: bool = False


@frozen
class Jail:
    trusted_authors: tuple[str, ...] = ()


@frozen
class Terminal:
    prefix: Annotated[str, _check_prefix] = "ctrl+b"


def _check_storage_url(url: str) -> None:
    if url and not is_url(url):
        raise MootError("invalid", "It is not a URL such as postgresql://USER@HOST/DATABASE.")


@frozen
class Storage:
    """The `[storage]` table of config.toml."""

    url: Annotated[str, _check_storage_url] = field(default="", repr=False)

    def database_address(self, home: Home) -> str:
        """Return the database's address. It may contain a password, so never show it."""
        return self.url or home.database


@frozen
class Host:
    allow_commands: bool = False


@frozen
class Config:
    """All the settings of config.toml, with one field for each table."""

    messages: Messages = Messages()
    gateway: Gateway = Gateway()
    storage: Storage = Storage()
    sessions: Sessions = Sessions()
    wake: Wake = Wake()
    liveness: Liveness = Liveness()
    alerts: Alerts = Alerts()
    jail: Jail = Jail()
    terminal: Terminal = Terminal()
    host: Host = Host()
    agents: dict[str, Profile] = Factory(lambda: dict(BUILT_IN))

    def __attrs_post_init__(self) -> None:
        for name, profile in self.agents.items():
            if not profile.command and name not in BUILT_IN:
                raise MootError("invalid", f"agents.{name}.command: It is required.")

    def as_tables(self) -> dict[str, dict[str, Any]]:
        """Return the settings as `config.show` gives them, with secrets hidden."""
        tables = asdict(self)
        tables["messages"]["conversation_page_size"] = self.messages.page_size
        tables["messages"]["busy_timeout"] = self.messages.busy_timeout or _DEFAULT_BUSY_TIMEOUT
        # Any session may see these tables, and a command's arguments may hold a URL too.
        tables["alerts"]["urls"] = list(map(without_its_secret, self.alerts.urls))
        command = self.alerts.command
        tables["alerts"]["command"] = [*command[:1], *("…" for _ in command[1:])]
        tables["storage"]["url"] = self.storage.url and without_its_secret(self.storage.url)
        return tables

    def reloaded(self, wanted: "Config") -> tuple["Config", list[str]]:
        """Return what is in force after a reload, and the changed keys that wait for a restart."""
        messages = evolve(
            wanted.messages,
            subscriber_buffer=self.messages.subscriber_buffer,
            busy_timeout=self.messages.busy_timeout,
        )
        gateway, cert = self.gateway, wanted.gateway.tls_cert
        if gateway.tls_cert and cert:
            gateway = evolve(gateway, tls_cert=cert, tls_key=wanted.gateway.tls_key)
        in_force = evolve(wanted, messages=messages, gateway=gateway, storage=self.storage)
        tables = in_force.as_tables()
        waiting = [
            f"{name}.{key}"
            for name, table in wanted.as_tables().items()
            for key, value in table.items()
            if value != tables[name][key] and name != "storage"
        ]
        if wanted.storage != self.storage:  # the tables hide all of the URL but its scheme
            waiting.append("storage.url")
        return in_force, waiting


@define
class Settings:
    """The settings in force, which a reload replaces."""

    current: Config


def load_config(path: str) -> Config:
    """Read a config file over the defaults. A missing file is fine; a bad one raises."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            tables = tomllib.loads(file.read())
        config = parse(tables, Config)
    except FileNotFoundError:
        return Config()
    except UnicodeDecodeError as error:
        raise MootError("bad-config", f"{path} is not UTF-8 ({error}). Save it as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError, MootError) as error:
        raise MootError("bad-config", f"{path}: {error}") from None
    # A table named like a built-in profile changes only the keys that it has.
    agents = dict(BUILT_IN)
    for name, keys in tables.get("agents", {}).items():
        given = {key: getattr(config.agents[name], key) for key in keys}
        agents[name] = evolve(BUILT_IN.get(name, Profile()), **given)
    return evolve(config, agents=agents)
