"""Copies and checks whole databases, on connections of their own, so that no commit waits."""

from contextlib import closing

import apsw

from ..errors import StorageError
from .database import SqliteDatabase, damaged, explain
from .opening import open_reader, vet


def check_whole(path: str) -> None:
    """Reads every page, and compares each index with its table."""
    database = open_reader(path)
    with closing(database.connection):
        vet(database)
        finding: str = database.value("PRAGMA integrity_check(1)")
    if finding != "ok":
        raise damaged(path, finding.splitlines()[-1])


def copy_database(path: str, empty_file: str) -> None:
    """Fills the file with the database as of one commit. The copy is checked, and needs no log."""
    source = open_reader(path)
    with closing(source.connection):
        if not vet(source):
            raise StorageError("storage-foreign", f"{path} is empty, and not a moot database.")
        try:
            with closing(apsw.Connection(empty_file)) as connection:
                copy = SqliteDatabase(connection)
                # A draft that fails is thrown away, so it needs no journal.
                copy.rows("PRAGMA journal_mode = OFF; PRAGMA fullfsync = ON")
                with connection.backup("main", source.connection, "main") as backup:
                    backup.step()  # in one step, or each new commit would start it again
                copy.rows("PRAGMA journal_mode = DELETE")
        except (apsw.CorruptError, apsw.NotADBError) as error:
            raise explain(error, path) from None
        except apsw.Error as error:
            raise explain(error, empty_file) from None
    try:
        check_whole(empty_file)
    except StorageError as error:
        raise StorageError(error.code, error.message.replace(empty_file, path)) from None
