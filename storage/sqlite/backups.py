"""Copies and checks whole databases, on connections of their own, so that no commit waits."""

from contextlib import closing

import apsw

from ..errors import StorageError
from .checksums import has_room_for_checksums, is_a_wrong_checksum, reserve_room_for_checksums
from .database import SqliteDatabase, connect
from .errors import damaged, explain
from .opening import check_database, check_pages, open_reader
from .wal import check_log

_LONG_ROW_BYTES = 3900  # a shorter one fits in one page


def check_whole(path: str) -> bool:
    """Read every page, and compare each index with its table.

    Return whether the file has checksums, without which changed text goes unnoticed.
    """
    with closing(open_reader(path)) as database:
        check_database(database)
        check_log(path)
        check_pages(database, "integrity_check")
        _check_the_ends_of_long_rows(database)
        return database.has_checksums()


def _check_the_ends_of_long_rows(database: SqliteDatabase) -> None:
    """Refuse a row that ends in a page of zeros, which passes all other checks."""
    for table in database.values("SELECT name FROM pragma_table_list WHERE type = 'table'"):
        sql = "SELECT name FROM pragma_table_info(?) WHERE type = 'TEXT'"
        texts = database.values(sql, (table,))
        size = " + ".join(f'ifnull(octet_length("{name}"), 0)' for name in texts)
        is_cut = " OR ".join(f"""substr(CAST("{name}" AS BLOB), -1) = x'00'""" for name in texts)
        if texts and database.rows(
            f'SELECT 1 FROM "{table}" WHERE {size} > {_LONG_ROW_BYTES} AND ({is_cut}) LIMIT 1'
        ):
            raise damaged(database.path, f"a row of {table} ends in a page of zeros")


def copy_database(path: str, empty_file: str, *, salvage: bool = False) -> None:
    """Fill the file with the database as of one commit. The copy is checked, and needs no log.

    With `salvage`, ignore checksums and accept any content whose structure is sound.
    """
    source = connect(path, apsw.SQLITE_OPEN_READONLY, None) if salvage else open_reader(path)
    with closing(source):
        if salvage:
            source.rows("PRAGMA checksum_verification = OFF")
        if not check_database(source):
            raise StorageError("storage-foreign", f"{path} is empty, and not a moot database.")
        if not salvage:
            check_log(path)
        _copy(source, empty_file)
    try:
        if salvage:
            with closing(open_reader(empty_file)) as copy:
                check_pages(copy, "integrity_check")
        else:
            check_whole(empty_file)
    except StorageError as error:
        raise StorageError(error.code, error.message.replace(empty_file, path)) from None


def _copy(source: SqliteDatabase, empty_file: str) -> None:
    flags = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE
    with closing(connect(empty_file, flags, None)) as copy:
        # A copy that fails is thrown away, so it needs no journal.
        copy.rows("PRAGMA journal_mode = OFF; PRAGMA fullfsync = ON")
        if has_room_for_checksums(source.connection):
            # A backup writes the header last, and the pages before it would get no checksum.
            reserve_room_for_checksums(copy.connection)
            copy.rows("PRAGMA user_version = 0; VACUUM")
        try:
            with copy.connection.backup("main", source.connection, "main") as backup:
                backup.step()  # in one step, or each new commit would start it again
        except apsw.Error as error:
            is_damage = isinstance(error, apsw.CorruptError | apsw.NotADBError)
            blamed = source.path if is_damage or is_a_wrong_checksum(error) else empty_file
            raise explain(error, blamed) from None
        copy.rows("PRAGMA journal_mode = DELETE")
