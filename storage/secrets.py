"""A fleet's secrets on PostgreSQL, encrypted with a key that only its daemons have.

Each is named by the path that its file has in a state folder with SQLite, which has no such table.
"""

from collections.abc import Collection, Mapping
from secrets import token_hex
from typing import TYPE_CHECKING, Any, Protocol

from attrs import frozen

from .database import as_list, each_of
from .errors import StorageError
from .record_table import Queries

if TYPE_CHECKING:
    from .postgres.cipher import Cipher

OPERATOR_TOKEN = "operator.token"
SIGNING_SECRET = "secret"
BROWSER_SECRET = "browser.secret"
OF_TOKENS = (OPERATOR_TOKEN, SIGNING_SECRET, BROWSER_SECRET)
ENVIRONMENTS = "environments"


def new_secret() -> str:
    return token_hex(32)


class KeySource(Protocol):
    """The file outside the database where this machine keeps the key."""

    path: str

    def read(self) -> bytes | None: ...

    def make(self) -> bytes:
        """Create a new key, and return it once it is safely on disk."""
        ...


class StoredSecrets(Queries):
    """The encrypted rows. `all` and `put` work only after `unlock`."""

    _cipher: "Cipher | None" = None

    def read(self, source: KeySource, names: Collection[str] = ()) -> dict[str, str]:
        """Return the named secrets, or else all of them, without changing anything."""
        rows = self._rows(names)
        return _cipher_for(rows, source).decrypt(rows) if rows else {}

    def unlock(self, source: KeySource) -> None:
        """Check or make the key, and make any missing secrets of tokens. Needs a transaction."""
        rows = self._rows()
        self._cipher = _cipher_for(rows, source)
        for name in OF_TOKENS:
            if name not in rows:
                self.put(name, new_secret())

    def all(self) -> dict[str, str]:
        assert self._cipher
        return self._cipher.decrypt(self._rows())

    def put(self, name: str, value: str) -> None:
        assert self._cipher
        sql = """INSERT INTO encrypted_secrets VALUES (?, ?)
            ON CONFLICT (name) DO UPDATE SET value = ?2"""
        self._db.run(sql, (name, self._cipher.encrypt(name, value)))

    def remove(self, names: Collection[str]) -> None:
        sql = f"DELETE FROM encrypted_secrets WHERE name IN {each_of('?')}"
        self._db.run(sql, (as_list(names),))

    def _rows(self, names: Collection[str] = ()) -> dict[str, Any]:
        """Return the encrypted values by name: those of `names`, or all if it is empty."""
        sql = "SELECT name, value FROM encrypted_secrets"
        if not names:
            return dict(self._db.rows(sql))
        chosen = f"{sql} WHERE name IN {each_of('?')}"
        return dict(self._db.rows(chosen, (as_list(names),)))


def key_error(source: KeySource, problem: str) -> StorageError:
    return StorageError(
        "storage-key",
        f"{source.path} {problem}. The fleet's secrets in PostgreSQL are encrypted with the key in "
        "that file. Copy it, as with scp, from the home of a daemon that has led this fleet, from "
        "the home where `moot storage move` ran, or from your backup.",
    )


def _cipher_for(rows: Mapping[str, bytes], source: KeySource) -> "Cipher":
    """Return a cipher whose key fits the rows. Create a key only if there are no rows."""
    from .postgres.cipher import Cipher  # SQLite needs no such library

    key = source.read()
    if not rows:
        return Cipher(key or source.make())
    if not key:
        raise key_error(source, "is missing")
    cipher = Cipher(key)
    if not (readable := cipher.decrypt(rows)):
        raise key_error(
            source, "does not fit this database, though another may need it, so set it aside"
        )
    if damaged := [name for name in OF_TOKENS if name in rows and name not in readable]:
        raise StorageError(
            "storage-damaged",
            f"The row {damaged[0]!r} of moot.encrypted_secrets is damaged. "
            "Restore that table from a backup.",
        )
    return cipher


@frozen(repr=False)
class Credentials:
    """Secrets, and the variables that lead to secrets.

    `secrets` are texts such as a password. `variables` are pairs of a name and a value, such as
    `PGSSLKEY` and the path of a private key.
    """

    secrets: Collection[str] = ()
    variables: Collection[tuple[str, str]] = ()
