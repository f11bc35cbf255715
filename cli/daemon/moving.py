"""Carries a stopped fleet to another database. It lands in one commit, and the source stays."""

import os
from collections.abc import Generator, Mapping
from contextlib import ExitStack, closing, contextmanager

from ...actors.base.home import Home, read_if_there, sync, write_atomically
from ...actors.writer.environments import EnvironmentFiles
from ...actors.writer.key_file import KeyFile
from ...actors.writer.lost_database import note_move_from
from ...storage.database import is_url
from ...storage.errors import MootError
from ...storage.opening import name_of
from ...storage.seats import seat_at
from ...storage.secrets import ENVIRONMENTS, OF_TOKENS
from ...storage.store import Store
from .backups import check_free, draft_of, undisturbed


def move(home: Home, source: str, target: str) -> dict[str, int]:
    """Returns how many rows each table has."""
    with undisturbed(home), _as_source(source, home) as old, old.snapshot(0):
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
def _as_source(place: str, home: Home) -> Generator[Store]:
    with Store.for_inspecting(place) as store, ExitStack() as stack:
        if store.is_remote:
            stack.enter_context(_as_its_leader(place, home))
        yield store


@contextmanager
def _as_target(place: str, home: Home) -> Generator[Store]:
    """An empty store in a transaction, which is committed if the block ends well."""
    with ExitStack() as stack:
        if is_url(place):
            KeyFile(home).read()  # a damaged file must not pass for another fleet's database
            try:
                store = stack.enter_context(_as_its_leader(place, home))
            except MootError as error:  # to copy its key here could overwrite the source's
                if error.code != "storage-key":
                    raise
                raise _occupied(place) from None
        else:
            for file in (place, f"{place}-wal"):  # SQLite would apply an old log to the new file
                check_free(file)
            draft = stack.enter_context(draft_of(place))
            store = stack.enter_context(closing(Store.for_writing(draft)))
        store.begin(0)
        if not store.tables.are_unused():
            raise _occupied(place)
        yield store
        store.commit()
        store.checkpoint()


def _occupied(place: str) -> MootError:
    return MootError("exists", f"{name_of(place)} holds a fleet already. Name an empty database.")


@contextmanager
def _as_its_leader(url: str, home: Home) -> Generator[Store]:
    """Keeps out the daemons of every machine."""
    with closing(seat_at(url, KeyFile(home), home.machine_id())) as seat:
        if not (term := seat.claim()):
            raise MootError(
                "home-in-use",
                f"A daemon is using {name_of(url)}. Run `moot daemon stop` on each machine.",
            )
        yield term.writer


def _secrets_in(home: Home, store: Store) -> dict[str, str]:
    names = [*OF_TOKENS, *(f"{ENVIRONMENTS}/{name}" for name in store.environments_in_use())]
    return {name: secret for name in names if (secret := read_if_there(home.file(name)))}


def _write_secrets(home: Home, secrets: Mapping[str, str]) -> None:
    os.makedirs(home.file(ENVIRONMENTS), mode=0o700, exist_ok=True)
    for name, secret in secrets.items():
        write_atomically(home.file(name), f"{secret}\n")
    sync(home.path)
