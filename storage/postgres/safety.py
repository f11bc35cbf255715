"""The settings of a server that decide whether a confirmed write can be lost."""

import re
from contextlib import closing

from attrs import frozen

from .link import Address
from .opening import connection_to


@frozen
class Safety:
    """`replicas` are connected, and a commit waits for `awaited` of them.

    `synchronous_commit` is what the server gives this user, before moot has its say.
    """

    is_read_only: bool
    fsync: bool
    full_page_writes: bool
    synchronous_commit: str
    replicas: int
    awaited: int


def safety_of(url: str) -> Safety:
    with closing(connection_to(Address(url))) as database:
        settings = dict(database.rows("SELECT name, reset_val FROM pg_settings"))
        is_read_only = database.value("SHOW transaction_read_only") == "on"
        # An ordinary user sees that a replica is connected, and not whether it is synchronous.
        replicas = database.value(
            "SELECT count(*) FROM pg_stat_replication WHERE application_name != 'pg_basebackup'"
        )
    return Safety(
        is_read_only,
        settings["fsync"] == "on",
        settings["full_page_writes"] == "on",
        settings["synchronous_commit"],
        replicas,
        _awaited(settings["synchronous_standby_names"]),
    )


def _awaited(standby_names: str) -> int:
    """The setting is a list of names, perhaps in brackets after a number: `ANY 2 (a, b, c)`."""
    number = re.match(r"\s*(?:any|first)?\s*(\d+)\s*\(", standby_names, re.IGNORECASE)
    return int(number[1]) if number else int(bool(standby_names.strip()))
