"""Opening a home, and running the actors on its database."""

import fcntl
import os
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import (
    AbstractAsyncContextManager,
    ExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
)

from ...storage.addresses import OPERATOR
from ...storage.database import is_url
from ...storage.errors import MootError
from ...storage.leadership import Term
from ...storage.records import Sender
from ...storage.store import Store
from ..api.caller import Caller
from ..api.secrets import Secrets, SharedSecrets
from ..api.services import Services
from ..api.tokens import Tokens
from ..base.home import Home, writing_to
from ..config.credentials import credentials_in, withholding
from ..config.settings import Settings, load_config
from ..handles.dispatch import InProcess
from ..handles.handle import Handle
from ..kernel.nurseries import open_background
from ..writer.environments import EnvironmentFiles
from ..writer.key_file import KeyFile
from ..writer.leader_lease import LeaderLease
from ..writer.lost_database import check_not_lost, check_not_moved
from .assembly import Overrides, Resources, assemble
from .election import Candidate, open_leader_lock
from .launcher import Launcher


class Runtime(Handle):
    """The operator's handle on a runtime in this process. `moot.gateway.serve` takes one."""

    def __init__(self, services: Services) -> None:
        super().__init__(InProcess(Caller(services, Sender(OPERATOR, pid=os.getpid()))))
        self._services = services


def services_of(runtime: Runtime) -> Services:
    """Return a runtime's services, for moot's own gateway and daemon. They are not public."""
    return runtime._services  # pyright: ignore[reportPrivateUsage]


def open_runtime(
    home: str | os.PathLike[str] | None = None, *, launcher: Launcher | None = None
) -> AbstractAsyncContextManager[Runtime]:
    """Runs moot in this program, on `home` (by default `MOOT_HOME`), with no socket."""
    return open_home(Home(home), launcher)


@asynccontextmanager
async def open_home(
    home: Home,
    launcher: Launcher | None,
    stop_daemon: Callable[[], None] | None = None,
    overrides: Overrides | None = None,
) -> AsyncGenerator[Runtime]:
    """Open a runtime like `open_runtime`, with options for moot's own daemon and tests."""
    overrides = overrides or Overrides()
    with ExitStack() as stack:
        settings = stack.enter_context(open_and_lock_home(home))
        location = settings.current.storage.database_address(home)
        if is_url(location):
            lock = stack.enter_context(open_leader_lock(home, location))
            source = await Candidate(lock, home).win_soon()
        else:
            source = stack.enter_context(closing(Store.for_writing(location, overrides.vfs)))
        async with run_actors(home, settings, source, launcher, stop_daemon, overrides) as runtime:
            yield runtime


@asynccontextmanager
async def run_actors(
    home: Home,
    settings: Settings,
    source: Store | Term,
    launcher: Launcher | None,
    stop_daemon: Callable[[], None] | None,
    overrides: Overrides,
) -> AsyncGenerator[Runtime]:
    """Run the actors on an SQLite file, or for one term as the leader of a shared database."""
    readers: list[Store] = []
    with ExitStack() as stack:

        def open_reader() -> Store:
            readers.append(stack.enter_context(closing(writer.open_reader())))
            return readers[-1]

        async with open_background() as nursery:
            if isinstance(source, Store):
                writer, lease, times = source, None, source.last_times()
                with writing_to(home):
                    secrets = Secrets(home)
                    source.upgrade.finish_on_sqlite(home.machine_id(), EnvironmentFiles(home).write)
            else:
                writer, times = source.writer, source.last_times
                lease = LeaderLease(source, steps_down=bool(stop_daemon))
                secrets = SharedSecrets(
                    home, source.secrets, lambda step: services.storage.write(step), nursery
                )
            tokens = Tokens(secrets)
            opened = Resources(home, settings, tokens, writer, open_reader, nursery, lease, times)
            services = assemble(opened, launcher, stop_daemon, overrides)
            if lease:
                nursery.start_soon(lease.send_heartbeats)
            try:
                yield Runtime(services)
            finally:
                services.no_mail_flags.clear_all()
                services.actors.close()
                nursery.cancel_scope.cancel()
                if lease:
                    lease.close()
                for store in (writer, *readers):
                    store.abort_calls()
                await services.storage.finish_reads()


@contextmanager
def open_and_lock_home(home: Home) -> Generator[Settings]:
    """Create the home if need be, lock and check it, and yield its settings."""
    home.create()
    settings = Settings(load_config(home.config))
    with ExitStack() as stack:
        with writing_to(home):
            stack.enter_context(lock_home(home))
        location = settings.current.storage.database_address(home)
        check_not_moved(home, location)
        if not is_url(location):
            check_not_lost(home)
        files = (home.operator_token, home.secret, KeyFile(home).path)
        with withholding(lambda: credentials_in(files, settings.current.alerts.urls)):
            yield settings


@contextmanager
def lock_home(home: Home) -> Generator[None]:
    """Hold the lock that gives a home to one runtime."""
    with open(home.lock, "a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.seek(0)
            raise MootError(
                "home-in-use",
                f"Another moot runtime (pid {lock.read().strip() or 'unknown'}) owns {home.path}. "
                "Connect to it, stop it, or use another MOOT_HOME.",
            ) from None
        lock.truncate(0)
        print(os.getpid(), file=lock, flush=True)
        yield
