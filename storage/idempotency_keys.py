"""The first result of each keyed write, kept for a day so that a retry can return it."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from .database import Database, as_json

KEPT_SECONDS = 24 * 3600

CallerKey = tuple[str, str]  # a caller and its key


class StoredResult(NamedTuple):
    """The hash of a call's content, and the encoded result that it got."""

    digest: bytes
    result: bytes


class Keys:
    def __init__(self, database: Database) -> None:
        self._db = database

    def recall(self, slots: Collection[CallerKey]) -> dict[CallerKey, StoredResult]:
        """Return what is stored for those of the keys that have been used."""
        if not slots:
            return {}
        if len(slots) == 1:  # as for most lone writes, which need no list
            source, bindings = "keys WHERE caller = ? AND key = ?", next(iter(slots))
        else:
            source = """json_each(?) AS slot
                CROSS JOIN keys ON caller = slot.value ->> 0 AND keys.key = slot.value ->> 1"""
            bindings = (as_json(list(slots)),)
        rows = self._db.rows(f"SELECT caller, keys.key, digest, result FROM {source}", bindings)
        return {(caller, key): StoredResult(digest, result) for caller, key, digest, result in rows}

    def remember(self, results: Mapping[CallerKey, StoredResult]) -> None:
        now = int(self._db.now)
        self._db.change_many(
            "INSERT INTO keys VALUES (?, ?, ?, ?, ?)",
            [(*slot, now, *remembered) for slot, remembered in results.items()],
        )

    def forget(self, slot: CallerKey) -> None:
        """Free the key of a write that has been undone."""
        self._db.change("DELETE FROM keys WHERE caller = ? AND key = ?", slot)

    def claim(self, slot: CallerKey) -> bool:
        """Use a key for something that must happen only once. Return whether it was unused."""
        return bool(
            self._db.change(
                "INSERT INTO keys VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                (*slot, int(self._db.now), b"", b""),
            )
        )

    def expire(self, step: int) -> bool:
        """Forget up to `step` old keys, and return whether more may be due."""
        return step == self._db.change(
            """DELETE FROM keys
               WHERE rowid IN (SELECT rowid FROM keys ORDER BY rowid LIMIT ?) AND used_at < ?""",
            (step, int(self._db.now) - KEPT_SECONDS),
        )

    def next_expiry(self) -> float:
        """Return when the oldest key expires, or infinity."""
        oldest = self._db.value("SELECT used_at FROM keys ORDER BY rowid LIMIT 1", (), math.inf)
        return oldest + KEPT_SECONDS + 1
