"""The doctor's checks of a PostgreSQL server: whether it could lose a confirmed write."""

from collections.abc import Iterator

from ...actors.base.text import counted
from ...storage.postgres.durability import DurabilitySettings, read_durability_settings
from ...storage.postgres.errors import read_only
from .findings import Finding, fault, ok, warning

_UNSYNCED_AT_A_REPLICA = {
    "local": "waits for no replica, so a failover",
    "remote_write": "waits for no replica's disk, so a power cut on both machines",
}


def check_server(url: str, name: str) -> Iterator[Finding]:
    """Report the settings that can lose confirmed writes. Raise if the server is read-only."""
    settings = read_durability_settings(url)
    if settings.is_read_only:
        raise read_only(name)
    if not settings.fsync:
        detail = "fsync is off, so a power cut can lose confirmed writes, or the whole database."
        yield fault(detail, _remedy("fsync", "on"))
    if not settings.full_page_writes:
        yield warning(
            "full_page_writes is off, so a power cut can lose confirmed writes, unless the file "
            "system never tears a page.",
            _remedy("full_page_writes", "on"),
        )
    if settings.synchronous_commit == "off":
        yield ok("synchronous_commit is off, and moot turns it on for its own writes.")
    yield _check_replicas(settings)


def _check_replicas(settings: DurabilitySettings) -> Finding:
    """Report whether replication blocks commits, or can lose them in a failover."""
    level, replicas, awaited = settings.synchronous_commit, settings.replicas, settings.awaited
    if not (replicas or awaited):
        return ok("The server has no replica, so there is one copy of the data.")
    if not awaited:
        detail = "No replica is synchronous, so a failover can lose confirmed writes."
        return warning(detail, _remedy("synchronous_standby_names", "*"))
    if replicas < awaited and level != "local":
        return fault(
            f"Each commit waits for {counted(awaited, 'replica')}, and the server has {replicas}, "
            "so no write is confirmed.",
            "Start the replica, or change synchronous_standby_names to go on without it.",
        )
    if risk := _UNSYNCED_AT_A_REPLICA.get(level):
        detail = f"With synchronous_commit = {level}, a commit {risk} can lose confirmed writes."
        return warning(detail, _remedy("synchronous_commit", "on"))
    if replicas > awaited:
        return warning(
            f"Each commit waits for {awaited} of {replicas} replicas, so promoting one that is "
            "behind can lose confirmed writes.",
            "Have your failover promote the one that is furthest ahead.",
        )
    return ok(f"Each commit waits for {counted(awaited, 'synchronous replica')}.")


def _remedy(setting: str, value: str) -> str:
    return f"Set {setting} = '{value}' on the server, and reload it."
