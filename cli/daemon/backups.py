"""Backup and restore of an SQLite database. A copy appears whole or not at all.

A restore keeps what it replaces in a folder `replaced-…`, so that it can be undone. A daemon
removes the variables, logs and run records that its database does not name. So those go into the
folder too, and a later restore takes back the ones that its database names.
"""

import glob
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing, contextmanager, suppress

from attrs import evolve

from ...actors.api.tokens import reapply_revocations
from ...actors.base.home import Home, sync
from ...actors.base.session_logs import SessionLog
from ...actors.runtime.opening import lock_home
from ...actors.writer.lost_database import forget_move_from
from ...storage.errors import MootError
from ...storage.secrets import ENVIRONMENTS
from ...storage.sqlite.backups import copy_database
from ...storage.sqlite.wal import LOG, SPARE
from ...storage.store import Store
from ..spawning.folder import RunFolder
from ..spawning.subprocesses import is_locked
from .starting import stay_down

_UNUSABLE_BACKUP = {
    "storage-damaged": "is damaged, or is not a database",
    "storage-foreign": "is not a moot database",
}
_PREFIX = "replaced-"
_FOLDERS = (ENVIRONMENTS, "logs", "runs")
_LOG_INDEX = "-shm"


def back_up(home: Home, path: str) -> None:
    """Copy the database to `path`, which must not exist and never holds a partial copy."""
    check_path_unused(path)
    with replacing_file(path) as temporary:
        try:
            copy_database(home.database, temporary)
        except MootError as error:
            raise MootError(error.code, error.message.replace(temporary, path)) from None
        check_path_unused(path)


def restore(home: Home, backup: str, *, salvage: bool = False) -> str:
    """Replace the database with a backup. Return where the old one now is, if there was one."""
    if not os.path.isfile(backup):
        raise MootError("invalid", f"{backup} is not a file. Name one that `moot backup` made.")

    def fill(temporary: str) -> None:
        copy_database(backup, temporary, salvage=salvage)
        with Store.for_inspecting(temporary) as store:
            restore_named_files(home, store, backup)
        with closing(Store.for_writing(temporary)) as store:
            store.begin(time.time())
            _end_runs(home, store)
            reapply_revocations(home, store)
            store.commit()

    try:
        return _replace_database(home, fill)
    except MootError as error:
        if error.code not in _UNUSABLE_BACKUP:
            raise
        problem = f"{backup} {_UNUSABLE_BACKUP[error.code]}. Nothing has changed."
        advice = "Try another, or see `moot restore --help`."
        raise MootError(error.code, f"{problem} {advice}") from None


def start_afresh(home: Home) -> str:
    """Replace the database with an empty one. Return where the old one now is, if any."""
    return _replace_database(home, lambda temporary: Store.for_writing(temporary).close())


def _replace_database(home: Home, fill: Callable[[str], None]) -> str:
    """Put the database that `fill` writes in place. Return where the old one now is."""
    home.create()
    with owning_idle_home(home), replacing_file(home.database) as temporary:
        fill(temporary)
        for run in RunFolder.all(home):
            run.withdraw_spec()  # it has secrets, and the new database may not know of its run
        previous = set_aside(home)
    forget_move_from(home, home.database)
    return previous


def _end_runs(home: Home, store: Store) -> None:
    """End each run in a backup, which would otherwise start again, and revoke remote ones."""
    machine = home.machine_id()
    for run in store.runs.all():
        # A host forgets a run that has ended, so it would take the restored run for a new one.
        if run.machine != machine:
            store.runs.save(run, evolve(run, machine=machine))
            store.sessions.revoke_runs(run.session_id, through=run.number)
        folder = RunFolder.of(home, run.id)
        if not folder.read("exit"):
            os.makedirs(folder.path, exist_ok=True)
            folder.write("exit", {"code": 1, "cause": "its run was lost: a backup was restored"})


def check_path_unused(path: str) -> None:
    if os.path.lexists(path):
        raise MootError("exists", f"{path} exists already. Name a new file, or remove that one.")


@contextmanager
def replacing_file(path: str) -> Generator[str]:
    """Yield an empty private file, which replaces `path` if the block succeeds.

    It has a temporary folder to itself, since SQLite makes more files beside it.
    """
    folder = os.path.dirname(path)
    try:
        with tempfile.TemporaryDirectory(prefix=".moot-draft-", dir=folder) as scratch:
            descriptor, temporary = tempfile.mkstemp(dir=os.path.realpath(scratch))
            os.close(descriptor)
            yield temporary
            sync(temporary)
            os.replace(temporary, path)
        sync(folder)
    except OSError as error:
        raise MootError("invalid", f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def owning_idle_home(home: Home) -> Generator[None]:
    """Own the home during the block. Refuse if a daemon or any run is alive."""
    with ExitStack() as stack:
        try:
            stack.enter_context(lock_home(home))
        except MootError as error:
            problem = "A daemon is using the database. Run `moot daemon stop` first."
            raise MootError(error.code, problem) from None
        # The backup does not know of these runs, so their sessions would be started twice.
        if live := [run for run in RunFolder.all(home) if is_locked(run.file("lock"))]:
            groups = [str(record["group"]) for run in live if (record := run.read("group"))]
            raise MootError(
                "runs-alive",
                "Agents are still running. End them with `moot session stop`, or if the daemon "
                f"cannot start, end their process groups: {', '.join(groups)}.",
            )
        stay_down(home)
        yield


def set_aside(home: Home) -> str:
    """Link the database and its files into a new folder. Return its path there, or "".

    The database also stays where it is, so that a crash never leaves the home without one.
    """
    name = os.path.basename(home.database)
    # After a crash, the log has the last commits.
    wanted = (name, name + LOG, name + SPARE, *_FOLDERS)
    if not (present := [entry for entry in wanted if os.path.exists(home.file(entry))]):
        return ""
    folder = tempfile.mkdtemp(prefix=_PREFIX + time.strftime("%Y%m%d-%H%M%S-"), dir=home.path)
    for entry in present:
        _link(home.file(entry), os.path.join(folder, entry))
    sync(folder)
    sync(home.path)
    for suffix in (SPARE, LOG, _LOG_INDEX):  # SQLite would apply the old log to the new file
        with suppress(FileNotFoundError):
            os.remove(home.database + suffix)
    sync(home.path)
    return os.path.join(folder, name) if name in present else ""


def restore_named_files(home: Home, store: Store, backup: str) -> None:
    """Bring back the files that the store names and the home lacks, newest folder first."""
    folders = glob.glob(os.path.join(glob.escape(home.path), f"{_PREFIX}*"))
    if os.path.basename(beside := os.path.dirname(backup)).startswith(_PREFIX):
        folders.append(beside)  # it may have been moved out of the home
    folders.sort(key=lambda folder: (folder == beside, folder), reverse=True)
    paths = [home.file(ENVIRONMENTS, name) for name in store.environments_in_use()]
    paths += [SessionLog(home, id).folder for id in store.sessions.ids()]
    paths += [RunFolder.of(home, run.id).path for run in store.runs.all()]
    for path in paths:
        copies = (os.path.join(folder, os.path.relpath(path, home.path)) for folder in folders)
        if not os.path.exists(path) and (copy := next(filter(os.path.exists, copies), None)):
            os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
            _link(copy, path)
            sync(os.path.dirname(path))


def _link(source: str, target: str) -> None:
    """Hard-link a file, or each file under a folder. Skip pipes and sockets."""
    if os.path.isdir(source):
        os.mkdir(target, 0o700)
        for name in os.listdir(source):
            _link(os.path.join(source, name), os.path.join(target, name))
        sync(target)
    elif os.path.isfile(source):
        try:
            os.link(source, target)
        except OSError:  # it is on another disk, or on one without hard links
            sync(shutil.copy(source, target))
