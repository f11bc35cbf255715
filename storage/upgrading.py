"""The steps of the upgrade to format 3 that SQL cannot do, because they need the home.

- Format 1 kept a session's variables in its row. The migration leaves them in `unmoved_variables`,
  and they go from there to the environment store.
- Format 1 named no machine for a run or a pid. Those belong to the machine that upgrades.
- Format 2 kept the fleet's secrets on PostgreSQL as plain text, in the table `secrets`. They are
  encrypted with the key in the home.

A tool such as `moot restore` may apply the migration long before a runtime opens the database. So
each step finds its work in the stored rows, and does nothing if there is none. The steps commit
before any actor starts, and no other code meets data of an older format.
"""

import json
from collections.abc import Callable, Mapping
from secrets import token_hex

from attrs import frozen

from .database import Database, as_json
from .secrets import ENVIRONMENTS, StoredSecrets

# Stores variables durably in the environment store, under the given name.
SaveVariables = Callable[[str, Mapping[str, str]], None]

_UNASSIGNED = ("runs WHERE machine = ''", "sessions WHERE machine = '' AND pid > 0")


@frozen
class Upgrade:
    """The steps that finish an upgrade to format 3."""

    _db: Database
    _secrets: StoredSecrets

    def finish_on_sqlite(self, machine: str, save: SaveVariables) -> None:
        """Do the steps in a transaction of their own. Write nothing if none has work."""
        tables = ("unmoved_variables", *_UNASSIGNED)
        if any(self._db.rows(f"SELECT 1 FROM {rows} LIMIT 1") for rows in tables):
            self._db.begin()
            self.finish_rows(self, machine, save)
            self._db.commit()
            self._db.checkpoint()  # which takes the variables out of the log too

    def finish_on_postgres(self, machine: str) -> None:
        """Do the steps in the transaction that begins a term. The secrets must be unlocked."""
        if (plain := self.plain_secrets()) is not None:
            for name, value in plain.items():
                self._secrets.put(name, value)
            # Unlike an update, this leaves no old version of a row in the table's file.
            self._db.run("DROP TABLE secrets")
            self.finish_rows(self, machine, self.encrypt_variables)

    def finish_rows(self, source: "Upgrade", machine: str, save: SaveVariables) -> None:
        """Give runs and pids their machine, and sessions the variables that `source` has unmoved.

        After `moot storage move`, the source is the database that the rows were copied from.
        """
        self._db.run("UPDATE runs SET machine = ? WHERE machine = ''", (machine,))
        self._db.run("UPDATE sessions SET machine = ? WHERE machine = '' AND pid > 0", (machine,))
        unmoved = "SELECT id, pairs, environment FROM unmoved_variables JOIN sessions USING (id)"
        for id, pairs, stored in source._db.rows(unmoved):
            save(name := token_hex(16), dict(pair.split("=", 1) for pair in json.loads(pairs)))
            environment = json.loads(stored)
            environment["chosen"] = [name, *environment.get("chosen", ())]
            sql = "UPDATE sessions SET environment = ? WHERE id = ?"
            self._db.run(sql, (as_json(environment), id))
        with self._db.erasing():
            empty = "TRUNCATE" if self._db.is_remote else "DELETE FROM"
            self._db.run(f"{empty} unmoved_variables")

    def encrypt_variables(self, name: str, variables: Mapping[str, str]) -> None:
        self._secrets.put(f"{ENVIRONMENTS}/{name}", json.dumps(variables))

    def plain_secrets(self) -> dict[str, str] | None:
        """Return the secrets of format 2 on PostgreSQL, or None once they have been encrypted."""
        if self._db.value("SELECT to_regclass('secrets') IS NULL"):
            return None
        return dict(self._db.rows("SELECT name, value FROM secrets"))
