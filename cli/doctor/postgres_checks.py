"""The doctor's checks of a PostgreSQL server: whether it could lose a confirmed write."""

from collections.abc import Iterator

from ...actors.base.text import counted
from ...storage.postgres.durability import DurabilitySettings, read_durability_settings
from ...storage.postgres.errors import read_only
from .findings import Finding

_UNSYNCED_AT_A_REPLICA = {
    "local": "waits for no replica, so a failover",
    "remote_write": "waits for no replica's disk, so a power cut on both machines",
}


def check_server(url: str, name: str) -> Iterator[Finding]:
    safety = read_durability_settings(url)
    if safety.is_read_only:
        raise read_only(name)
    yield from _check_disk(safety)
    yield _check_replicas(safety)


def _check_disk(safety: DurabilitySettings) -> Iterator[Finding]:
    if not safety.fsync:
        yield Finding(
            "fault",
            "fsync is off, so a power cut can lose confirmed writes, or the whole database.",
            _remedy("fsync", "on"),
        )
    if not safety.full_page_writes:
        yield Finding(
            "warning",
            "full_page_writes is off, so a power cut can lose confirmed writes, unless the file "
            "system never tears a page.",
            _remedy("full_page_writes", "on"),
        )
    if safety.synchronous_commit == "off":
        yield Finding("ok", "synchronous_commit is off, and moot turns it on for its own writes.")


def _check_replicas(safety: DurabilitySettings) -> Finding:
    level, replicas, awaited = safety.synchronous_commit, safety.replicas, safety.awaited
    if not (replicas or awaited):
        return Finding("ok", "The server has no replica, so there is one copy of the data.")
    if not awaited:
        return Finding(
            "warning",
            "No replica is synchronous, so a failover can lose confirmed writes.",
            _remedy("synchronous_standby_names", "*"),
        )
    if replicas < awaited and level != "local":
        return Finding(
            "fault",
            f"Each commit waits for {counted(awaited, 'replica')}, and the server has {replicas}, "
            "so no write is confirmed.",
            "Start the replica, or change synchronous_standby_names to go on without it.",
        )
    if risk := _UNSYNCED_AT_A_REPLICA.get(level):
        return Finding(
            "warning",
            f"With synchronous_commit = {level}, a commit {risk} can lose confirmed writes.",
            _remedy("synchronous_commit", "on"),
        )
    if replicas > awaited:
        return Finding(
            "warning",
            f"Each commit waits for {awaited} of {replicas} replicas, so promoting one that is "
            "behind can lose confirmed writes.",
            "Have your failover promote the one that is furthest ahead.",
        )
    return Finding("ok", f"Each commit waits for {counted(awaited, 'synchronous replica')}.")


def _remedy(setting: str, value: str) -> str:
    return f"Set {setting} = '{value}' on the server, and reload it."
