"""Puts copies of the database in place, so that a file is either whole or not there."""

import os
import tempfile
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing, contextmanager

from attrs import evolve

from ...actors.api.revoked_tokens import end_again
from ...actors.base.home import Home, sync
from ...actors.runtime import owning
from ...actors.writer.lost_database import forget_move_from
from ...storage.errors import MootError
from ...storage.records import Run
from ...storage.sqlite.backups import copy_database
from ...storage.store import Store
from ..runs.folder import RunFolder
from ..runs.locks import is_locked
from .set_aside import set_aside, take_back

_UNFIT = {
    "storage-damaged": "is damaged, or is not a database",
    "storage-foreign": "is not a moot database",
}


def back_up(home: Home, path: str) -> None:
    check_free(path)
    with draft_of(path) as draft:
        try:
            copy_database(home.database, draft)
        except MootError as error:
            raise MootError(error.code, error.message.replace(draft, path)) from None
        check_free(path)


def restore(home: Home, backup: str, *, salvage: bool = False) -> str:
    """Returns where the old database now is, if there was one."""
    if not os.path.isfile(backup):
        raise MootError("invalid", f"{backup} is not a file. Name one that `moot backup` made.")

    def fill(draft: str) -> None:
        copy_database(backup, draft, salvage=salvage)
        with Store.for_inspecting(draft) as store:
            take_back(home, store, backup)
        _end_runs_of(home, draft)
        with closing(Store.for_writing(draft)) as store:
            store.begin(time.time())
            end_again(home, store)
            store.commit()

    try:
        return _replace_database(home, fill)
    except MootError as error:
        if error.code not in _UNFIT:
            raise
        advice = "Try another, or see `moot restore --help`."
        raise MootError(
            error.code, f"{backup} {_UNFIT[error.code]}. Nothing has changed. {advice}"
        ) from None


def start_afresh(home: Home) -> str:
    """Puts an empty database in place. Returns where the old one now is, if there was one."""
    return _replace_database(home, lambda draft: Store.for_writing(draft).close())


def _replace_database(home: Home, fill: Callable[[str], None]) -> str:
    home.create()
    with undisturbed(home), draft_of(home.database) as draft:
        fill(draft)
        for run in RunFolder.all(home):
            run.withdraw_spec()  # it has secrets, and the new database may not know of its run
        previous = set_aside(home)
    forget_move_from(home, home.database)
    return previous


def _end_runs_of(home: Home, database: str) -> None:
    """Without a record of its end, a run would pass for one that never began, and start again."""
    with Store.for_inspecting(database) as store:
        runs = store.runs.all()
    if elsewhere := [run for run in runs if run.machine != home.machine_id()]:
        _take_from_their_hosts(database, elsewhere, home.machine_id())
    for folder in (RunFolder.of(home, run.id) for run in runs):
        if not folder.read("exit"):
            os.makedirs(folder.path, exist_ok=True)
            folder.write("exit", {"code": 1, "cause": "its run was lost: a backup was restored"})


def _take_from_their_hosts(database: str, runs: list[Run], machine: str) -> None:
    """A host forgets a run that is settled, so it would take it for a new one."""
    with closing(Store.for_writing(database)) as store:
        store.begin(time.time())
        for run in runs:
            store.runs.save(run, evolve(run, machine=machine))
            store.sessions.void_runs(run.session_id, through=run.number)
        store.commit()


def check_free(path: str) -> None:
    if os.path.lexists(path):
        raise MootError("exists", f"{path} exists already. Name a new file, or remove that one.")


@contextmanager
def draft_of(path: str) -> Generator[str]:
    """An empty private file, which takes the place of `path` if the block ends well."""
    folder = os.path.dirname(path)
    try:
        with tempfile.TemporaryDirectory(prefix=".moot-draft-", dir=folder) as scratch:
            descriptor, draft = tempfile.mkstemp(dir=os.path.realpath(scratch))
            os.close(descriptor)
            yield draft
            sync(draft)
            os.replace(draft, path)
        sync(folder)
    except OSError as error:
        raise MootError("invalid", f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def undisturbed(home: Home) -> Generator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(owning(home))
        except MootError as error:
            raise MootError(
                error.code, "A daemon is using the database. Run `moot daemon stop` first."
            ) from None
        # The backup does not know of these runs, so their sessions would be started twice.
        runs = RunFolder.all(home)
        if live := [run for run in runs if is_locked(run.file("lock"))]:
            groups = [str(record["group"]) for run in live if (record := run.read("group"))]
            raise MootError(
                "runs-alive",
                "Agents are still running. End them with `moot session stop`, or if the daemon "
                f"cannot start, end their process groups: {', '.join(groups)}.",
            )
        yield
