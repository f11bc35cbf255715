"""What the methods and the gateway work with. Nothing beneath this folder knows of it."""

from collections.abc import Callable, Sequence

from attrs import frozen

from ..base.home import Home
from ..config.settings import Config, Settings
from ..kernel.clock import Clock
from ..kernel.registry import Registry
from ..mail.claims import Claims
from ..mail.no_mail_flags import NoMailFlags
from ..queues.cancelled_takes import Takes
from ..queues.job_actor import JobResults
from ..sessions.context import Context
from ..supervisor.last_contact import LastContact
from ..supervisor.open_waits import DeletionWatches, OpenWaitTracker
from ..writer.change_log import ChangeLog, CommitCounts
from ..writer.environments import Environments
from ..writer.storage import Storage
from .tokens import Refusals, Tokens


@frozen
class Standby:
    """A daemon that passes its clients on to this one."""

    pid: int
    home: str
    version: str


@frozen
class GatewayAddress:
    """Where a gateway listens. `origins` are the addresses under which a browser may reach it,
    first the one for this machine. `take_up` is given the settings of a reload, and refuses
    those that a restart would fail on. `advertised` is the URL for other daemons. With a
    `standby`, the first three are that one's.
    """

    socket: str = ""
    url: str = ""
    origins: Sequence[str] = ()
    take_up: Callable[[Config], object] = lambda _: None
    advertised: str = ""
    standby: Standby | None = None


class Gateway:
    """Says whether a gateway serves this runtime, and where."""

    def __init__(self) -> None:
        self.entrance = GatewayAddress()
        self.refusals = Refusals()

    def open(self, entrance: GatewayAddress) -> None:
        self.entrance = entrance

    def close(self) -> None:
        self.entrance = GatewayAddress()


@frozen
class Services:
    """`stop_daemon` is None in an embedded runtime. `announce` publishes an event of its own."""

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
    announce: Callable[[str, dict[str, object]], None]
    stop_daemon: Callable[[], None] | None

    @property
    def config(self) -> Config:
        return self.settings.current
