"""Checks that keep a used home from starting on a database that was lost, or has been moved."""

import os

from ...storage.errors import MootError
from ...storage.opening import name_of
from ...storage.secrets import BROWSER_SECRET
from ...storage.sqlite.opening import is_missing_or_blank
from ..base.home import Home, read_if_there, write_atomically, writing_to

_MOVED = "moved-from"
_USED = "used-with"


def check_not_lost(home: Home) -> None:
    """Refuse a used home that has no database, since moot would start with no fleet."""
    # moot writes these only once a store is open: the first with SQLite, in every release, and the
    # second with PostgreSQL too. People copy the other secrets into new homes themselves.
    traces = (home.file(BROWSER_SECRET), home.interpreter)
    if any(map(os.path.exists, traces)) and is_missing_or_blank(home.database):
        raise MootError(
            "no-database",
            f"{home.database} is missing or empty, but this state folder has been used. Put the "
            "file back, or run `moot restore FILE` with a backup. If the fleet is in PostgreSQL, "
            f"set [storage] url in {home.config}. To start afresh, run `moot restore --empty`.",
        )


def record_use(home: Home, shared_database: str) -> None:
    """Record that the home's fleet is in the shared database of this name."""
    if read_if_there(home.file(_USED)) != shared_database:
        with writing_to(home):
            write_atomically(home.file(_USED), f"{shared_database}\n")


def check_never_used(home: Home, empty_database: str) -> None:
    """Refuse an empty shared database if the home's fleet has been in it."""
    if read_if_there(home.file(_USED)) == empty_database:
        raise MootError(
            "no-database",
            f"{empty_database} has no tables of moot's, but it has held this state folder's "
            f"fleet. Restore a dump into it. To start afresh, delete {home.file(_USED)}.",
        )


def note_move_from(home: Home, location: str) -> None:
    """Record that the fleet has left this database, which is now only an old copy."""
    write_atomically(home.file(_MOVED), f"{name_of(location)}\n")


def forget_move_from(home: Home, location: str) -> None:
    """Allow a location to be used again, once another database has been put there."""
    if _has_moved_from(home, location):
        os.remove(home.file(_MOVED))


def check_not_moved(home: Home, location: str) -> None:
    """Refuse the old copy of a moved fleet, since writes to it would be lost."""
    if _has_moved_from(home, location):
        raise MootError(
            "storage-moved",
            f"The fleet has been moved from {name_of(location)}. Finish the move: set [storage] "
            f"url in {home.config}, or for a move to a file, remove that setting and run `moot "
            f"restore FILE`. To go on with the old copy instead, delete {home.file(_MOVED)}.",
        )


def _has_moved_from(home: Home, location: str) -> bool:
    moved = read_if_there(home.file(_MOVED))
    return bool(moved) and moved == name_of(location)
