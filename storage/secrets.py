"""A fleet's secrets on PostgreSQL, where every daemon finds them. SQLite has no such table.

Each is named by the path that its file has in a state folder with SQLite.
"""

from collections.abc import Collection
from secrets import token_hex

from .database import Database, as_json, each_of

OPERATOR_TOKEN = "operator.token"
SIGNING_SECRET = "secret"
BROWSER_SECRET = "browser.secret"
OF_TOKENS = (OPERATOR_TOKEN, SIGNING_SECRET, BROWSER_SECRET)
ENVIRONMENTS = "environments"


def new_secret() -> str:
    return token_hex(32)


class StoredSecrets:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> dict[str, str]:
        return dict(self._database.rows("SELECT name, value FROM secrets"))

    def of_tokens(self) -> dict[str, str]:
        sql = f"SELECT name, value FROM secrets WHERE name IN {each_of('?')}"
        return dict(self._database.rows(sql, (as_json(OF_TOKENS),)))

    def make_those_of_tokens(self) -> None:
        """Leaves those that are there as they are."""
        self._database.change_many(
            "INSERT INTO secrets VALUES (?, ?) ON CONFLICT DO NOTHING",
            [(name, new_secret()) for name in OF_TOKENS],
        )

    def put(self, name: str, value: str) -> None:
        self._database.run(
            "INSERT INTO secrets VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = ?2",
            (name, value),
        )

    def remove(self, names: Collection[str]) -> None:
        sql = f"DELETE FROM secrets WHERE name IN {each_of('?')}"
        self._database.run(sql, (as_json(list(names)),))
