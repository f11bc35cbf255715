"""Named tokens. Only the digest of each is stored."""

from typing import Literal

from attrs import frozen

from .errors import MootError
from .record_table import KeyedQueries, table_of

TokenRole = Literal["viewer", "notifier", "enrol", "host"]


@frozen
class NamedToken:
    """A token with a role.

    `project` is named as people write it, and is empty for all. `expires_at` is 0 for never.
    """

    name: str
    digest: str
    role: TokenRole
    project: str
    created_at: str
    expires_at: float


class NamedTokens(KeyedQueries[NamedToken]):
    """The queries on named tokens."""

    _table = table_of("tokens", NamedToken, key="name")

    def add(self, token: NamedToken) -> None:
        if not self._table.insert(token):
            raise MootError(
                "name-taken",
                f"There is already a token named {token.name}. Choose another name, "
                f"or remove that one with `moot token revoke {token.name}`.",
            )

    def named(self, name: str) -> NamedToken | None:
        return self.get(name)

    def with_digest(self, digest: str) -> NamedToken | None:
        return self._table.first("digest = ?", (digest,))

    def remove(self, token: NamedToken) -> None:
        self._db.change("DELETE FROM tokens WHERE name = ?", (token.name,))
        self._db.changes.revoked.add(token.digest)
