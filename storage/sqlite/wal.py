"""Guards the write-ahead log, which after a crash holds the only copy of the latest commits.

SQLite says nothing if the log is damaged or deleted. And a page gets its checksum only on the way
from the log to the file, so a program without `cksumvfs` that folds the log in, as `sqlite3` does
on closing, leaves wrong checksums. The log therefore has a second name, the *spare*, which
outlasts its deletion and shows what the file should hold.
"""

import fcntl
import os
import struct
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise, takewhile
from typing import BinaryIO, NamedTuple

from ..errors import StorageError
from .checksums import CHECKSUM_BYTES
from .errors import damaged, explain

Checksum = tuple[int, int]

LOG, SPARE = "-wal", "-wal-spare"
_RESERVED_BYTES_AT = 20  # in the database's header
HEADER = struct.Struct(">I4xI4x8sII")  # magic, page size, salt, checksum
_FRAME_HEADER = struct.Struct(">II8sII")  # page number, pages after a commit, salt, checksum
_BYTE_ORDERS = {0x377F0682: "<", 0x377F0683: ">"}


class Frame(NamedTuple):
    page_number: int
    pages_after_commit: int  # 0 unless the frame ends a commit
    is_valid: bool


def checksum_of(data: bytes, start: Checksum = (0, 0), byte_order: str = "<") -> Checksum:
    """Compute SQLite's checksum, which is the same for frames and for `cksumvfs`."""
    first, second = start
    for even, odd in struct.iter_unpack(f"{byte_order}II", data):
        first = (first + even + second) & 0xFFFFFFFF
        second = (second + odd + first) & 0xFFFFFFFF
    return first, second


class Log:
    """A header, and then a frame for each page that was written. Frames count from 0."""

    def __init__(self, file: BinaryIO) -> None:
        self._descriptor = file.fileno()
        self.header = self._read(0, HEADER.size)
        magic, self.page_size, self._salt, *stored = HEADER.unpack(self.header)
        self._byte_order = _BYTE_ORDERS.get(magic, "<")
        self._is_valid = magic in _BYTE_ORDERS and tuple(stored) == checksum_of(
            self.header[:-8], byte_order=self._byte_order
        )

    def __len__(self) -> int:
        if not self._is_valid:  # a power cut tears the header as the log starts over
            return 0
        size = os.fstat(self._descriptor).st_size - HEADER.size
        return max(0, size // (_FRAME_HEADER.size + self.page_size))

    def frames(self, start: int = 0) -> Iterator[Frame]:
        return map(self.frame, range(start, len(self)))

    def valid_frames(self) -> Iterator[Frame]:
        """Yield the frames before the first invalid one, which is where SQLite stops reading."""
        return takewhile(lambda frame: frame.is_valid, self.frames())

    def frame(self, index: int) -> Frame:
        """Read a frame, and check it against the checksum that is stored in the one before it."""
        head = self._read(self._offset_of(index), _FRAME_HEADER.size)
        page_number, pages, salt, *stored = _FRAME_HEADER.unpack(head)
        if salt != self._salt:  # it is left from before the log last started over
            return Frame(page_number, pages, is_valid=False)
        before = self._offset_of(index - 1) + _FRAME_HEADER.size if index else HEADER.size
        start = struct.unpack(">II", self._read(before - 8, 8))
        computed = checksum_of(head[:8] + self.page(index), start, self._byte_order)
        return Frame(page_number, pages, is_valid=computed == tuple(stored))

    def page(self, index: int) -> bytes:
        return self._read(self._offset_of(index) + _FRAME_HEADER.size, self.page_size)

    def committed_pages(self) -> dict[int, int]:
        """Map the number of each page that the log's commits changed to its latest frame."""
        committed: dict[int, int] = {}
        pending: dict[int, int] = {}
        size = 0
        for index, frame in enumerate(self.valid_frames()):
            pending[frame.page_number] = index
            if frame.pages_after_commit:
                committed |= pending
                pending, size = {}, frame.pages_after_commit
        return {number: index for number, index in committed.items() if number <= size}

    def _offset_of(self, index: int) -> int:
        return HEADER.size + index * (_FRAME_HEADER.size + self.page_size)

    def _read(self, offset: int, size: int) -> bytes:
        """Read bytes, padded with zeros, since a daemon may cut the log short at any moment."""
        return os.pread(self._descriptor, size, offset).ljust(size, b"\0")


def check_log(path: str, recovered: int | None = None) -> None:
    """Refuse a log that is damaged before its last commit.

    A power cut can tear only the last commit, since each is synced before the next is written. The
    log's only writer passes the number of frames that SQLite has `recovered`, to skip those.
    """
    with _translating_errors(path), suppress(FileNotFoundError), open(path + LOG, "rb") as file:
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
    """Give the log its second name, as a hard link."""
    with suppress(OSError):  # the spare exists already, or this disk has no hard links
        os.link(path + LOG, path + SPARE)


def drop_the_spare(path: str) -> None:
    """Remove the spare, unless it is still the log. The file must have all its commits."""
    with _translating_errors(path), _locked_spare(path) as spare:
        if spare and not _is_at(spare, path + LOG):
            os.remove(path + SPARE)


def compare_with_the_spare(path: str) -> None:
    """If the log has gone, refuse a file that lacks its commits, or else mend their checksums.

    Call this before connecting: closing the file here would release SQLite's locks on it.
    """
    with _translating_errors(path), _locked_spare(path) as spare:
        if not spare or _is_the_log(spare, path) or not size_or_zero(path):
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
    """Correct the checksums of the pages at `offsets`, if the file has checksums."""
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


def size_or_zero(path: str) -> int:
    return os.path.getsize(path) if os.path.exists(path) else 0


@contextmanager
def _translating_errors(path: str) -> Generator[None]:
    try:
        yield
    except OSError as error:
        raise explain(error, path) from None
