"""Copies a stopped fleet to another database, in one commit. The source is left as it is."""

import os
from collections.abc import Generator, Mapping
from contextlib import ExitStack, closing, contextmanager

from ...actors.base.home import Home, read_if_there, sync, write_atomically
from ...actors.runtime.election import leader_lock_at
from ...actors.writer.environments import EnvironmentFiles
from ...actors.writer.key_file import KeyFile
from ...actors.writer.lost_database import note_move_from
from ...storage.database import is_url
from ...storage.errors import MootError
from ...storage.opening import name_of
from ...storage.secrets import ENVIRONMENTS, OF_TOKENS
from ...storage.store import Store
from .backups import check_path_unused, owning_idle_home, replacing_file

_OCCUPIED = "{} holds a fleet already. Name an empty database."


def move(home: Home, source: str, target: str) -> dict[str, int]:
    """Copy the fleet with its secrets, and return how many rows each table has."""
    with owning_idle_home(home), Store.for_inspecting(source) as old, ExitStack() as stack:
        if old.is_remote:
            stack.enter_context(_as_leader(source, home))
        stack.enter_context(old.snapshot(0))
        secrets = old.secrets.read(KeyFile(home)) if old.is_remote else _secrets_in(home, old)
        with _as_target(target, home) as new:
            counts = new.tables.fill_from(old.tables)
            if new.is_remote:
                for name, secret in secrets.items():
                    new.secrets.put(name, secret)
            elif old.is_remote:
                _write_secrets(home, secrets)
            save = new.upgrade.encrypt_variables if new.is_remote else EnvironmentFiles(home).write
            new.upgrade.finish_rows(old.upgrade, home.machine_id(), save)
        note_move_from(home, source)
    return counts


@contextmanager
def _as_target(location: str, home: Home) -> Generator[Store]:
    """Yield an empty store in a transaction, which is committed if the block succeeds."""
    with ExitStack() as stack:
        if is_url(location):
            KeyFile(home).read()  # a damaged file must not pass for another fleet's database
            try:
                store = stack.enter_context(_as_leader(location, home))
            except MootError as error:  # its advice to copy a key could overwrite the source's
                if error.code != "storage-key":
                    raise
                raise MootError("exists", _OCCUPIED.format(name_of(location))) from None
        else:
            # SQLite would apply an old log to the new file.
            for file in (location, f"{location}-wal"):
                check_path_unused(file)
            temporary = stack.enter_context(replacing_file(location))
            store = stack.enter_context(closing(Store.for_writing(temporary)))
        store.begin(0)
        if not store.tables.are_unused():
            raise MootError("exists", _OCCUPIED.format(name_of(location)))
        yield store
        store.commit()
        store.checkpoint()


@contextmanager
def _as_leader(url: str, home: Home) -> Generator[Store]:
    """Yield a shared database's writer. Leading it keeps out every machine's daemons."""
    with closing(leader_lock_at(url, KeyFile(home), home.machine_id())) as lock:
        if not (term := lock.claim()):
            advice = "Run `moot daemon stop` on each machine."
            raise MootError("home-in-use", f"A daemon is using {name_of(url)}. {advice}")
        yield term.writer


def _secrets_in(home: Home, store: Store) -> dict[str, str]:
    names = [*OF_TOKENS, *(f"{ENVIRONMENTS}/{name}" for name in store.environments_in_use())]
    return {name: secret for name in names if (secret := read_if_there(home.file(name)))}


def _write_secrets(home: Home, secrets: Mapping[str, str]) -> None:
    os.makedirs(home.file(ENVIRONMENTS), mode=0o700, exist_ok=True)
    for name, secret in secrets.items():
        write_atomically(home.file(name), f"{secret}\n")
    sync(home.path)
