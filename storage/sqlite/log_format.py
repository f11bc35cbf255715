"""Reads a write-ahead log, whose layout is in https://sqlite.org/fileformat.html."""

import os
import struct
from collections.abc import Iterator
from itertools import takewhile
from typing import BinaryIO, NamedTuple

Checksum = tuple[int, int]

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
