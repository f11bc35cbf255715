"""The secrets of a fleet, from which every token comes. Only this knows where they are kept."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Literal

import trio

from ...storage.errors import MootError, StorageError, outcome_unknown
from ...storage.secrets import BROWSER_SECRET, OPERATOR_TOKEN, SIGNING_SECRET, new_secret
from ...storage.store import Store
from ..base.home import Home, read_if_there, write_atomically, writing_to
from ..kernel.mailbox import Reply

SecretName = Literal["operator", "signing", "browser"]

_RETRY_SECONDS = 1
_FILES: dict[SecretName, str] = {
    "operator": OPERATOR_TOKEN,
    "signing": SIGNING_SECRET,
    "browser": BROWSER_SECRET,
}


class Secrets:
    """With SQLite they are files in the state folder, so that a backup has none."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._values = {name: self._load(file) for name, file in _FILES.items()}

    def __getitem__(self, name: SecretName) -> str:
        return self._values[name]

    async def renew(self, name: SecretName, on_renewed: Callable[[], None]) -> None:
        """`on_renewed` is called once the new secret counts, even if the caller has left."""
        self._values[name] = self._make(_FILES[name])
        on_renewed()

    def _load(self, file: str) -> str:
        return read_if_there(self._home.file(file)) or self._make(file)

    def _make(self, file: str) -> str:
        write_atomically(self._home.file(file), f"{(secret := new_secret())}\n")
        return secret


class SharedSecrets(Secrets):
    """With PostgreSQL they are in the store, so that a token is good at every daemon."""

    def __init__(
        self,
        home: Home,
        stored: Mapping[str, str],
        write: Callable[[Callable[[Store], None]], Awaitable[None]],
        nursery: trio.Nursery,
    ) -> None:
        self._stored = stored
        self._write = write
        self._nursery = nursery
        self._renewing = trio.Lock()
        super().__init__(home)

    async def renew(self, name: SecretName, on_renewed: Callable[[], None]) -> None:
        async def see_through() -> None:
            try:
                async with self._renewing:
                    await self._store(_FILES[name], secret := new_secret(), reply)
                    self._values[name] = secret
                on_renewed()
                write_operator_token(self._home, self["operator"])
                reply.give(None)
            except MootError as error:
                reply.give(error)
            finally:
                reply.give(outcome_unknown(StorageError("unreachable", "The runtime has stopped.")))

        reply = Reply[None]()
        self._nursery.start_soon(see_through)
        await reply.wait()

    def _load(self, file: str) -> str:
        return self._stored[file]

    async def _store(self, file: str, secret: str, reply: Reply[None]) -> None:
        """A write with an unknown outcome is repeated until it is confirmed, or the leader and the
        standbys might keep different secrets. The caller waits for only the first repeat.
        """
        put = partial(self._write, lambda store: store.secrets.put(file, secret))
        try:
            return await put()
        except MootError as error:
            if error.code != "outcome-unknown":
                raise
            doubt = error
        while True:
            with suppress(MootError):
                return await put()
            reply.give(doubt)
            await trio.sleep(_RETRY_SECONDS)


def write_operator_token(home: Home, token: str) -> None:
    """Puts the store's token where this machine's commands look for it."""
    with writing_to(home):
        if read_if_there(home.operator_token) != token:
            write_atomically(home.operator_token, token + "\n")
