"""Storage for the fleet's secrets, from which every token is derived."""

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
    """The secrets of a SQLite fleet. They are files in the home, so that no backup has them."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._values = {name: self._load(file) for name, file in _FILES.items()}

    def __getitem__(self, name: SecretName) -> str:
        return self._values[name]

    async def renew(self, name: SecretName, on_renewed: Callable[[], None]) -> None:
        """Replace a secret. Call `on_renewed` once it is in force, even if the caller has left."""
        self._values[name] = self._make(_FILES[name])
        on_renewed()

    def _load(self, file: str) -> str:
        return read_if_there(self._home.file(file)) or self._make(file)

    def _make(self, file: str) -> str:
        write_atomically(self._home.file(file), f"{(secret := new_secret())}\n")
        return secret


class SharedSecrets(Secrets):
    """The secrets of a PostgreSQL fleet. They are stored, so every daemon accepts a token."""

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
        """Replace a secret, and call `on_renewed`. Cancelling the caller does not stop this."""

        async def renew_in_background() -> None:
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
        self._nursery.start_soon(renew_in_background)
        await reply.wait()

    def _load(self, file: str) -> str:
        return self._stored[file]

    async def _store(self, file: str, secret: str, reply: Reply[None]) -> None:
        """Store a secret, and repeat a write with an unknown outcome until it is confirmed.

        Otherwise leader and standbys might keep different secrets. `reply` waits for one repeat.
        """
        put = partial(self._write, lambda store: store.secrets.put(file, secret))
        try:
            return await put()
        except MootError as error:
            if error.code != "outcome-unknown":
                raise
            unknown_outcome = error
        while True:
            with suppress(MootError):
                return await put()
            reply.give(unknown_outcome)
            await trio.sleep(_RETRY_SECONDS)


def write_operator_token(home: Home, token: str) -> None:
    """Write the token to the file in which this machine's commands look for it."""
    with writing_to(home):
        if read_if_there(home.operator_token) != token:
            write_atomically(home.operator_token, token + "\n")
