"""Guards the write-ahead log, which after a crash holds the only copy of the latest commits.

SQLite says nothing if the log is damaged or deleted. And a page gets its checksum only on the way
from the log to the file, so a program without `cksumvfs` that folds the log in, as `sqlite3` does
on closing, leaves wrong checksums. The log therefore has a second name, the *spare*, which
outlasts its deletion and shows what the file should hold.
"""

import fcntl
import os
import struct
from collections.abc import Generator
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import BinaryIO

from ..errors import StorageError
from .checksums import CHECKSUM_BYTES
from .errors import damaged, explain
from .log_format import Log, checksum_of

LOG, SPARE = "-wal", "-wal-spare"

_RESERVED_BYTES_AT = 20  # in the database's header


def check_log(path: str, recovered: int | None = None) -> None:
    """Refuse a log that is damaged before its last commit.

    A power cut can tear only the last commit, since each is synced before the next is written. The
    log's only writer passes the number of frames that SQLite has `recovered`, to skip those.
    """
    with _explained(path), suppress(FileNotFoundError), open(path + LOG, "rb") as file:
        log = Log(file)
        end = sum(1 for _ in log.valid_frames()) if recovered is None else recovered
        if not any(
            frame.is_valid and frame.pages_after_commit and following.is_valid
            for frame, following in pairwise(log.frames(end))
        ):
            return
        if recovered is None and (log.frame(end).is_valid or Log(file).header != log.header):
            return  # a daemon wrote on, or started the log over, while we read
        raise damaged(path, f"a commit in {path + LOG} is unreadable, and hides those after it")


def keep_a_spare(path: str) -> None:
    with suppress(OSError):  # it has one already, or this disk has no hard links
        os.link(path + LOG, path + SPARE)


def drop_the_spare(path: str) -> None:
    """Remove the spare, unless it is still the log. The file must have all its commits."""
    with _explained(path), _locked_spare(path) as spare:
        if spare and not _is_at(spare, path + LOG):
            os.remove(path + SPARE)


def compare_with_the_spare(path: str) -> None:
    """If the log has gone, refuse a file that lacks its commits, or else mend their checksums.

    Call this before connecting: closing the file here would release SQLite's locks on it.
    """
    with _explained(path), _locked_spare(path) as spare:
        if not spare or _is_the_log(spare, path) or not _size_of(path):
            return
        log = Log(spare)
        with open(path, "r+b", buffering=0) as file:
            _mend_checksums(file.fileno(), _folded_pages(file.fileno(), log, path), log.page_size)


def _folded_pages(file: int, log: Log, path: str) -> list[int]:
    """Return the offsets of the log's pages in the file, after checking that it has them all."""
    offsets: list[int] = []
    for number, index in log.committed_pages().items():
        offsets.append(offset := (number - 1) * log.page_size)
        content = log.page(index)[:-CHECKSUM_BYTES]
        if os.pread(file, len(content), offset) != content:
            raise StorageError(
                "storage-damaged",
                f"{path + LOG} is gone, and {path} lacks the commits that it held. If you have "
                f"replaced or edited {path} since moot ran, delete {path + SPARE}. "
                f"Otherwise rename that to {path + LOG}, which brings them back.",
            )
    return offsets


def _mend_checksums(file: int, offsets: list[int], page_size: int) -> None:
    if os.pread(file, 1, _RESERVED_BYTES_AT) != bytes([CHECKSUM_BYTES]):
        return
    for offset in offsets:
        page = os.pread(file, page_size, offset)
        checksum = struct.pack("<II", *checksum_of(page[:-CHECKSUM_BYTES]))
        if not page.endswith(checksum):
            os.pwrite(file, checksum, offset + page_size - CHECKSUM_BYTES)
    os.fsync(file)


@contextmanager
def _locked_spare(path: str) -> Generator[BinaryIO | None]:
    """Yield the spare or None, locked so that no daemon starts while the file is mended."""
    try:
        spare = open(path + SPARE, "r+b")  # noqa: SIM115
    except FileNotFoundError:
        yield None
        return
    with spare:
        fcntl.flock(spare, fcntl.LOCK_EX)
        yield spare if _is_at(spare, path + SPARE) else None


def _is_the_log(spare: BinaryIO, path: str) -> bool:
    """Return whether the spare is the current log, or a copy of it in a copied home."""
    with suppress(FileNotFoundError), open(path + LOG, "rb") as log:
        return _is_at(spare, path + LOG) or Log(log).header == Log(spare).header
    return False


def _is_at(file: BinaryIO, path: str) -> bool:
    """Return whether an open file is the one that `path` names."""
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(file.fileno()), os.stat(path))
    return False


def _size_of(path: str) -> int:
    return os.path.getsize(path) if os.path.exists(path) else 0


@contextmanager
def _explained(path: str) -> Generator[None]:
    try:
        yield
    except OSError as error:
        raise explain(error, path) from None
