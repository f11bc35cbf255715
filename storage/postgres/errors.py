"""Translates PostgreSQL's failures into errors that name the cause and the remedy.

In each function, `name` is the database's name without its password.
"""

import re

from ..errors import StatementRefused, StorageError

# The server's messages for SQLSTATE 53300.
_NO_FREE_CONNECTION = re.compile("too many (clients|connections)|remaining connection slots")


class ConnectionLost(StorageError):
    """The loss of a connection, after which a new one may well work."""


def lost(name: str, cause: object) -> ConnectionLost:
    return ConnectionLost(
        "storage-unreachable",
        f"Lost the connection to {name}: {_one_line(cause)}. "
        "Check the server and the network. moot connects again by itself.",
    )


def silent(name: str, seconds: float) -> StorageError:
    return StorageError(
        "storage-unreachable",
        f"{name} has not answered for {seconds:g} s. Check the server, and whether its commits "
        "wait for a synchronous replica that is down.",
    )


def unconfirmed(name: str) -> StorageError:
    return StorageError(
        "storage-unreachable",
        f"{name} confirms no commit. If its synchronous replica is down, bring that back, or take "
        "it out of synchronous_standby_names.",
    )


def cannot_evict(name: str, hostname: str) -> StorageError:
    return StorageError(
        "storage-denied",
        f"The leader on {hostname} has fallen silent, and {name} does not let moot end its "
        "connections. End that daemon, or let moot's role read pg_stat_activity and execute "
        "pg_terminate_backend.",
    )


def read_only(name: str) -> StorageError:
    return StorageError(
        "storage-read-only",
        f"{name} is read-only. Name the primary in [storage] url, promote this replica, or turn "
        "off default_transaction_read_only.",
    )


def not_connected(name: str, cause: object) -> StorageError:
    """Classify a failure to connect by its text, since libpq gives no code for it."""
    detail = _one_line(cause)
    reason = re.sub(r'"[^"]*"', "", detail)  # a host or a database may have any name
    if _NO_FREE_CONNECTION.search(reason):
        return StorageError(
            "storage-unreachable",
            f"{name} has no free connection: {detail}. Close others, or raise max_connections or "
            "the CONNECTION LIMIT of the role or the database. A daemon uses up to 12.",
        )
    if any(sign in reason for sign in ("password", "authentication", "pg_hba", "permi", "role ")):
        return _denied(name, detail)
    if "read-only" in reason or "hot standby" in reason:
        return StorageError("storage-read-only", f"{read_only(name)} ({detail})")
    return StorageError(
        "storage-unreachable",
        f"Cannot connect to {name}: {detail}. Check the server, the network and [storage] url.",
    )


def refusal(name: str, sqlstate: str, detail: str) -> StorageError:
    """Translate the error that the server returned for a statement."""
    match sqlstate[:2], sqlstate[2:]:
        case ("08", _) | ("57", "P01" | "P02" | "P03" | "P04" | "P05") | ("25", "P03") | ("", _):
            return lost(name, detail)
        case "25", "006":
            return read_only(name)
        case "42", "501":
            return _denied(name, detail)
        case "55", "P03":
            return StorageError(
                "storage-busy",
                f"Another connection holds the write lock of {name}, or a commit there waits for "
                "a synchronous replica that is down. See pg_stat_activity, and try again.",
            )
        case "53", "100":
            return StorageError(
                "storage-full", f"The disk of {name} is full. Free space and try again."
            )
        case "XX", "001" | "002":
            return StorageError(
                "storage-damaged", f"{name} is damaged ({detail}). Restore it from a backup."
            )
        case "22" | "23" | "54", _:
            return StatementRefused("storage-failed", f"{name} cannot take this: {detail}.")
        case _:
            return StorageError(
                "storage-failed", f"Could not use {name}: {detail}. Check the server's log."
            )


def _denied(name: str, detail: str) -> StorageError:
    return StorageError(
        "storage-denied",
        f"{name} refuses moot: {detail}. Check the user and the password in [storage] url, and "
        "that user's rights.",
    )


def _one_line(cause: object) -> str:
    """Join libpq's message into one line, without its hints, since moot gives its own."""
    lines = [line for line in str(cause).splitlines() if not line.startswith("\t")]
    return " ".join(" ".join(lines).split()).rstrip(".")
