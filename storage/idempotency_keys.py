"""The first result of each keyed write, kept for a day so that a retry can return it."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from .database import as_list
from .record_table import Queries

KEPT_SECONDS = 24 * 3600

CallerKey = tuple[str, str]  # a caller and its key


class StoredResult(NamedTuple):
    """The hash of a call's content, and the encoded result that it got."""

    digest: bytes
    result: bytes


class Keys(Queries):
    """The queries on idempotency keys and their stored results."""

    def recall(self, pairs: Collection[CallerKey]) -> dict[CallerKey, StoredResult]:
        """Return what is stored for those of the keys that have been used."""
        if not pairs:
            return {}
        if len(pairs) == 1:  # as for most lone writes, which need no list
            source, bindings = "keys WHERE caller = ? AND key = ?", next(iter(pairs))
        else:
            source = """json_each(?) AS pair
                CROSS JOIN keys ON caller = pair.value ->> 0 AND keys.key = pair.value ->> 1"""
            bindings = (as_list(pairs),)
        rows = self._db.rows(f"SELECT caller, keys.key, digest, result FROM {source}", bindings)
        return {(caller, key): StoredResult(digest, result) for caller, key, digest, result in rows}

    def remember(self, results: Mapping[CallerKey, StoredResult]) -> None:
        now = int(self._db.now)
        rows = [(*pair, now, *stored) for pair, stored in results.items()]
        self._db.change_many("INSERT INTO keys VALUES (?, ?, ?, ?, ?)", rows)

    def forget(self, pair: CallerKey) -> None:
        """Free the key of a write that has been undone."""
        self._db.change("DELETE FROM keys WHERE caller = ? AND key = ?", pair)

    def claim(self, pair: CallerKey) -> bool:
        """Use a key for something that must happen only once. Return whether it was unused."""
        sql = "INSERT INTO keys VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        return bool(self._db.change(sql, (*pair, int(self._db.now), b"", b"")))

    def expire(self, step: int) -> bool:
        """Forget up to `step` old keys, and return whether more may be due."""
        sql = """DELETE FROM keys
            WHERE rowid IN (SELECT rowid FROM keys ORDER BY rowid LIMIT ?) AND used_at < ?"""
        return step == self._db.change(sql, (step, int(self._db.now) - KEPT_SECONDS))

    def next_expiry(self) -> float:
        """Return when the oldest key expires, or infinity."""
        oldest = self._db.value("SELECT used_at FROM keys ORDER BY rowid LIMIT 1", (), math.inf)
        return oldest + KEPT_SECONDS + 1
