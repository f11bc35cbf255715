"""A runtime on a faulty disk. Its clock and ids follow the workload, so that runs compare."""

import math
from collections import defaultdict
from contextlib import AsyncExitStack, closing, suppress
from unittest.mock import patch

import apsw
import trio

from moot.actors import Exit, Launcher, MootError
from moot.actors.runtime.opening import services_of
from moot.storage.sqlite.errors import explain
from tests.support.database_files import editing
from tests.support.disk import FATAL
from tests.support.virtual import EPOCH, open_virtual

from .workload import CHECKPOINT, CONFIG, PASS_AN_HOUR, PASS_TWO_DAYS, STEPS

# The search index trails the commits at its own pace. The workload's last step checks it.
_TABLES = """SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'words*'"""


def contents(path):
    """Every row in the database."""
    with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as connection:
        return {
            (table, *row)
            for (table,) in connection.execute(_TABLES).fetchall()
            for row in connection.execute(f"SELECT * FROM {table}")
            if row[0] != "indexed"
        }


def is_sound(path):
    with editing(path) as connection:
        return connection.pragma("integrity_check") == "ok"


class Survivors(Launcher):
    """Runs that go on until they are stopped, through any restart."""

    def __init__(self):
        self._stopped = defaultdict(trio.Event)

    def manages(self, session):
        return session.mode != "external"

    async def start(self, launch):
        await self._stopped[launch.run_id].wait()
        return Exit()

    rejoin = start

    async def stop(self, launch):
        self._stopped[launch.run_id].set()


class Machine:
    def __init__(self, home, disk):
        self.disk = disk
        self.database = home / "moot.db"
        self.runtime = None
        self._home = home
        self._launcher = Survivors()
        self._running = AsyncExitStack()
        self._step = 0
        self._now = EPOCH
        self._seen = {}
        home.mkdir()
        (home / "config.toml").write_text(CONFIG)
        (home / "secret").write_text("the same tokens in every run")
        (home / "machine").write_text("0" * 32)

    async def __aenter__(self):
        overrides = {"clock": lambda: self._now, "new_id": lambda: f"id-{self._step}"}
        self.runtime = await self._running.enter_async_context(
            open_virtual(self._home, self._launcher, vfs=self.disk.name, **overrides)
        )
        return self

    async def __aexit__(self, *_):
        with suppress(apsw.Error):
            await self._running.aclose()

    async def recover(self, fault):
        """Mends the disk. Only a fault that kills the runtime is followed by a restart."""
        if fault in FATAL:
            await self.__aexit__()
        self.disk.mend()
        if fault in FATAL:
            await self.__aenter__()

    async def attempt(self, number):
        """The result of a step of the workload, or its error. A repeat has the same key."""
        self._step = number
        step = STEPS[number]
        try:
            with trio.fail_after(300):
                self._seen[step.method] = result = await self._perform(step)
        except MootError as error:
            return error
        return result

    async def settle(self):
        """Leaves the actors time to do what follows from a step, and to repeat what failed."""
        await self._live_for(2.5)

    async def _perform(self, step):
        if step.method in (PASS_AN_HOUR, PASS_TWO_DAYS):
            return await self._pass(3600 if step.method == PASS_AN_HOUR else 2 * 86400)
        if step.method == CHECKPOINT:
            return self._checkpoint()
        params = step.params(self._seen) if callable(step.params) else step.params
        if step.method not in ("page.read", "msg.search", "host.attend"):
            params = params | {"key": f"step-{self._step}"}
        if step.method == "page.read":
            await trio.sleep(61)  # an earlier try may have claimed the mail
        return await (await self.runtime.acting_as(step.caller)).call(step.method, params)

    async def _pass(self, seconds):
        """Retention runs once a minute."""
        self._now = EPOCH + seconds
        # Taken for a sleep, the jump would postpone timers only in runs that no crash cuts short.
        with patch("moot.actors.kernel.clock._SHORTEST_NOTICED_SECONDS", math.inf):
            for _ in range(7):
                if not self.disk.struck:
                    await self._live_for(10)
            services_of(self.runtime).clock.now()

    async def _live_for(self, seconds):
        """A fatal fault ends it early, since a process that has died repeats nothing."""
        with trio.move_on_after(0 if self.disk.has_killed else seconds) as scope:
            self.disk.on_death = scope.cancel
            await trio.sleep_forever()

    def _checkpoint(self):
        """What SQLite does by itself whenever the log has grown to a thousand pages."""
        try:
            with closing(apsw.Connection(str(self.database), vfs=self.disk.name)) as connection:
                connection.pragma("wal_checkpoint")
        except apsw.Error as error:
            raise explain(error, str(self.database)) from None
