"""A runtime on Trio's virtual clock, with agents that are coroutines."""

import tempfile
from functools import cache
from pathlib import Path

import trio

from moot.actors import Exit, Launcher
from moot.actors.base.home import Home
from moot.actors.runtime.assembly import Overrides
from moot.actors.runtime.opening import open_home
from moot.storage.store import Store

EPOCH = 1_800_000_000


@cache
def empty_database():
    """Return the file of a new database. Copying it takes far less time than the migrations."""
    with tempfile.TemporaryDirectory() as folder:
        Store.for_writing(f"{folder}/moot.db").close()
        return Path(folder, "moot.db").read_bytes()


def open_virtual(home, launcher=None, stop_daemon=None, **overrides):
    """Commits run on the loop, since the virtual clock does not wait for threads."""
    virtual = trio.lowlevel.current_clock()
    defaults = {"clock": lambda: EPOCH + virtual.current_time(), "threads": False}
    overrides = defaults | overrides
    overrides.setdefault("uptime", overrides["clock"])  # A jump of the clock is elapsed time.
    return open_home(Home(home), launcher, stop_daemon, Overrides(**overrides))


class Agents(Launcher):
    """Runs `scripts[name](handle, launch)` for each wake, and keeps a record."""

    def __init__(self):
        self.runtime = None
        self.scripts = {}
        self.launches = []
        self.hints = []
        self._scopes = {}

    async def add(self, name, script=None, **options):
        """Makes a session that this launcher manages, and returns its handle."""
        self.scripts[name] = script
        await self.runtime.new_session(name, **options)
        return await self.runtime.acting_as(name)

    def prompts(self, name):
        return [launch.prompt for launch in self.launches if launch.session.name == name]

    def manages(self, session):
        return session.name in self.scripts

    async def start(self, launch):
        self.launches.append(launch)
        script = self.scripts[launch.session.name]
        with self._scopes.setdefault(launch.run_id, trio.CancelScope()):
            return (script and await script(launch.handle, launch)) or Exit()
        return Exit(143)

    async def stop(self, launch):
        self._scopes[launch.run_id].cancel()

    async def hint(self, session, text, *, interrupt):
        self.hints.append((session.name, text, interrupt))
