"""The settings of a server that decide whether a confirmed write can be lost."""

import re
from contextlib import closing

from attrs import frozen

from .connection import Address
from .opening import connection_to


@frozen
class DurabilitySettings:
    """A server's durability settings.

    `replicas` is how many are connected, and `awaited` how many of them a commit waits for.
    `synchronous_commit` is what the server gives this user, before moot overrides it.
    """

    is_read_only: bool
    fsync: bool
    full_page_writes: bool
    synchronous_commit: str
    replicas: int
    awaited: int


def read_durability_settings(url: str) -> DurabilitySettings:
    with closing(connection_to(Address(url))) as database:
        settings = dict(database.rows("SELECT name, reset_val FROM pg_settings"))
        is_read_only = database.value("SHOW transaction_read_only") == "on"
        # An ordinary user sees that a replica is connected, and not whether it is synchronous.
        sql = "SELECT count(*) FROM pg_stat_replication WHERE application_name != 'pg_basebackup'"
        replicas = database.value(sql)
    return DurabilitySettings(
        is_read_only,
        settings["fsync"] == "on",
        settings["full_page_writes"] == "on",
        settings["synchronous_commit"],
        replicas,
        _awaited(settings["synchronous_standby_names"]),
    )


def _awaited(standby_names: str) -> int:
    """Return how many replicas a setting such as `a, b` or `ANY 2 (a, b, c)` waits for."""
    number = re.match(r"\s*(?:any|first)?\s*(\d+)\s*\(", standby_names, re.IGNORECASE)
    return int(number[1]) if number else int(bool(standby_names.strip()))
