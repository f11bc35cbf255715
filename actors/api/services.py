"""The services that the methods and the gateway use. No lower layer imports this module."""

from collections.abc import Callable, Sequence

from attrs import frozen

from ..base.home import Home
from ..config.settings import Config, Settings, load_config
from ..kernel.clock import Clock
from ..kernel.registry import Registry
from ..mail.claims import Claims
from ..mail.no_mail_flags import NoMailFlags
from ..queues.cancelled_takes import Takes
from ..queues.job_actor import JobResults
from ..sessions.transaction_context import Context
from ..supervisor.last_contact import LastContact
from ..supervisor.open_waits import DeletionWatches, OpenWaitTracker
from ..writer.change_log import ChangeLog, CommitCounts
from ..writer.environments import Environments
from ..writer.store_access import Storage
from .tokens import Refusals, Tokens


@frozen
class Standby:
    """A daemon that passes its clients on to this one."""

    pid: int
    home: str
    version: str


@frozen
class GatewayAddress:
    """Where a gateway listens. With a `standby`, the first three fields are the standby's."""

    socket: str = ""
    url: str = ""
    origins: Sequence[str] = ()  # for browsers. The first is for this machine.
    # This applies the settings of a reload, and refuses any that a restart would fail on.
    apply_config: Callable[[Config], object] = lambda _: None
    advertised: str = ""  # the URL for other daemons
    standby: Standby | None = None


class Gateway:
    """The address of the gateway that serves this runtime, if any, and its refused tokens."""

    def __init__(self) -> None:
        self.address = GatewayAddress()
        self.refusals = Refusals()

    def open(self, address: GatewayAddress) -> None:
        self.address = address

    def close(self) -> None:
        self.address = GatewayAddress()


def reload_settings(home: Home, settings: Settings, address: GatewayAddress) -> list[str]:
    """Reload `config.toml`, and return the changed keys that need a restart."""
    wanted = load_config(home.config)
    address.apply_config(wanted)
    settings.current, needs_restart = settings.current.reloaded(wanted)
    return needs_restart


@frozen
class Services:
    """The runtime's components, as the methods see them."""

    home: Home
    machine: str
    settings: Settings
    clock: Clock
    tokens: Tokens
    storage: Storage
    environments: Environments
    actors: Registry
    waits: OpenWaitTracker
    contacts: LastContact  # of sessions, by id
    host_contacts: LastContact  # of hosts, by machine
    claims: Claims
    takes: Takes
    job_results: JobResults
    deletions: DeletionWatches
    no_mail_flags: NoMailFlags
    changes: ChangeLog
    counts: CommitCounts
    gateway: Gateway
    context: Callable[[], Context]
    new_id: Callable[[], str]
    announce: Callable[[str, dict[str, object]], None]  # publishes an event of the daemon's
    stop_daemon: Callable[[], None] | None  # None in an embedded runtime

    @property
    def config(self) -> Config:
        return self.settings.current
