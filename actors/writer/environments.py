"""The environment store, which keeps the variables that runs are started with.

Variables are often secrets, and databases get copied. So with SQLite each set of variables is a
private file in the home. A database that several daemons share has to contain them itself, in
encrypted rows that are named like those files.

A set is named by a keyed hash of its content and never changes, so any number of records can share
it. It is on disk before a record names it, and is removed once none does.
"""

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

import orjson
import trio

from ...storage.errors import MootError
from ...storage.records import Environment, Session
from ...storage.secrets import ENVIRONMENTS
from ...storage.store import Store
from ..base.home import Home, sync, write_atomically
from ..kernel.actor import logger
from .key_file import KeyFile
from .storage_actor import RunInThread
from .store_access import Storage

Variables = Mapping[str, str]

_ROW = f"{ENVIRONMENTS}/"


def variables_of(pairs: Sequence[str]) -> dict[str, str]:
    """Parse pairs of the form NAME=VALUE."""
    return dict(pair.split("=", 1) for pair in pairs)


class EnvironmentStore(ABC):
    """Read access to the stored sets of variables."""

    @abstractmethod
    def names(self) -> set[str]: ...

    @abstractmethod
    def _text_of(self, name: str) -> str | bytes: ...

    def read(self, *names: str) -> dict[str, str]:
        """Merge the named sets, with later ones winning. A lost set adds nothing.

        A set is lost when, for example, a backup is restored on another machine.
        """
        variables: dict[str, str] = {}
        for name in filter(None, names):
            with suppress(FileNotFoundError, orjson.JSONDecodeError):
                variables |= orjson.loads(self._text_of(name))
        return variables

    def chosen_for(self, session: Session) -> tuple[str, ...]:
        """Return the variables that were chosen with `env`, each as NAME=VALUE."""
        chosen = self.read(*session.environment.chosen)
        return tuple(f"{name}={value}" for name, value in chosen.items())

    def has_lost(self, environment: Environment) -> bool:
        return not all(self.read(name) for name in environment.files)


class EnvironmentRows(EnvironmentStore):
    """A copy in memory of the encrypted rows, since a launch cannot wait for the network."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self.texts = {
            path.removeprefix(_ROW): text for path, text in secrets.items() if path.startswith(_ROW)
        }

    def names(self) -> set[str]:
        return set(self.texts)

    def _text_of(self, name: str) -> str:
        return self.texts.get(name, "")


class EnvironmentFiles(EnvironmentStore):
    """The files in the home's folder `environments`."""

    def __init__(self, home: Home) -> None:
        self._folder = home.file(ENVIRONMENTS)

    def write(self, name: str, variables: Variables) -> None:
        path = os.path.join(self._folder, name)
        if not os.path.exists(path):
            with suppress(FileExistsError):
                os.mkdir(self._folder, 0o700)
                sync(os.path.dirname(self._folder))
            write_atomically(path, orjson.dumps(dict(variables)).decode())

    def _text_of(self, name: str) -> bytes:
        with open(os.path.join(self._folder, name), "rb") as file:
            return file.read()

    def names(self) -> set[str]:
        """Return the files' names, including any temporary file left by a crash."""
        try:
            return set(os.listdir(self._folder))
        except FileNotFoundError:
            return set()

    def remove(self, names: Collection[str]) -> None:
        for name in names:
            with suppress(FileNotFoundError):
                os.remove(os.path.join(self._folder, name))


def open_environment_store(store: Store, home: Home) -> EnvironmentStore:
    """Open the stored variables, for a tool that reads them without a daemon."""
    if store.is_remote:
        return EnvironmentRows(store.secrets.read(KeyFile(home)))
    return EnvironmentFiles(home)


class Environments:
    """The runtime's way to add sets of variables, and to remove unused ones.

    `sign` is the keyed hash. With a plain hash, a name would confirm a guess at a secret.
    """

    def __init__(
        self, home: Home, sign: Callable[[bytes], str], storage: Storage, in_thread: RunInThread
    ) -> None:
        lease = storage.lease
        self.store = EnvironmentRows(lease.term.secrets) if lease else EnvironmentFiles(home)
        self._sign = sign
        self._storage = storage
        self._in_thread = in_thread
        self._awaiting_a_commit: Counter[str] = Counter()
        self._folder_lock = trio.Lock()

    def sweep_at_start(self, writer: Store, nursery: trio.Nursery) -> None:
        """Remove the unused sets that a crash has left."""
        if isinstance(self.store, EnvironmentRows):
            nursery.start_soon(self.sweep)
            return
        try:
            if names := self.store.names():
                self.store.remove(names - writer.environments_in_use())
        except (OSError, MootError) as error:  # a full disk can still be read
            logger.warning("Cannot tidy the environments for now: %s", error)

    @asynccontextmanager
    async def keeping(
        self, inherited: Variables, chosen: Variables | None = None
    ) -> AsyncGenerator[Environment]:
        """Store the variables, and keep them while the block commits a record that names them."""
        first, second = self._name_of(inherited), self._name_of(chosen or {})
        environment = Environment(first, (second,) if second else ())
        names = Counter(environment.files)
        self._awaiting_a_commit += names
        try:
            await self._write(first, inherited)
            await self._write(second, chosen or {})
            yield environment
        except MootError as error:
            # After this error, as after a cancellation, the commit may yet show up.
            if names and error.code != "outcome-unknown":
                self._awaiting_a_commit -= names
                await self.sweep()
            raise
        self._awaiting_a_commit -= names

    async def sweep(self) -> None:
        """Remove the sets that no record names. Call this after a commit that drops a name."""
        async with self._folder_lock:
            try:
                if unused := self.store.names() - self._awaiting_a_commit.keys():
                    unused -= await self._storage.read_in_thread(Store.environments_in_use)
                    await self._remove(unused)
            except (OSError, MootError) as error:
                logger.warning("Cannot remove unused environments for now: %s", error)

    def _name_of(self, variables: Variables) -> str:
        return self._sign(orjson.dumps(sorted(variables.items()))) if variables else ""

    async def _write(self, name: str, variables: Variables) -> None:
        """Store a named environment under the lock. Report an `OSError` as `storage-failed`."""
        if not name:
            return
        try:
            async with self._folder_lock:
                await self._put(name, variables)
        except OSError as error:
            raise MootError(
                "storage-failed",
                f"Could not keep the environment: {error}. "
                "Check the disk, its free space and permissions.",
            ) from None

    async def _put(self, name: str, variables: Variables) -> None:
        if isinstance(self.store, EnvironmentFiles):
            await self._in_thread(partial(self.store.write, name, variables))
        elif name not in self.store.texts:
            text = orjson.dumps(dict(variables)).decode()
            await self._storage.write(lambda store: store.secrets.put(_ROW + name, text))
            self.store.texts[name] = text

    async def _remove(self, names: Collection[str]) -> None:
        if isinstance(self.store, EnvironmentFiles):
            await self._in_thread(partial(self.store.remove, names))
        elif paths := [_ROW + name for name in names]:
            for name in names:
                del self.store.texts[name]
            await self._storage.write(lambda store: store.secrets.remove(paths))
