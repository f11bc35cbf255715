"""A session's output, kept in segments so that its size is bounded and offsets stay valid."""

import errno
import os
import re
import shutil
import zlib
from collections.abc import Collection, Generator
from contextlib import contextmanager, suppress

from .home import Home

_SEGMENT_BYTES = 1 << 20
_SEGMENTS_KEPT = 4
_SEGMENT = r"[0-9]+\.log"
_BELL = ".bell"


class SessionLog:
    """One session's output, as a folder of segments that is addressed by byte offset."""

    def __init__(self, home: Home, session_id: str) -> None:
        # An id may come from outside, so it is not used as a file name as it stands.
        stem = "".join(filter(str.isalnum, session_id[:36]))
        self.folder = home.file("logs", f"{stem}-{zlib.crc32(session_id.encode()):08x}")

    def append(self, data: bytes) -> None:
        """Add output, start a new segment if the last is full, and wake the log's followers."""
        names = _list_folder(self.folder)
        starts = _segment_starts(names)
        if not starts:
            os.makedirs(self.folder, exist_ok=True)
        start = starts[-1] if starts else 0
        with open(_segment(self.folder, start), "ab") as file:
            file.write(data)
            size = file.tell()
        if size >= _SEGMENT_BYTES:
            _start_segment(self.folder, start + size, dropping=starts[: 1 - _SEGMENTS_KEPT])
        for name in names:
            if name.endswith(_BELL):
                _ring(os.path.join(self.folder, name))

    def put(self, offset: int, data: bytes) -> int:
        """Add what this copy lacks of another log's data, without a gap. Return its end."""
        end = self.end()
        if offset <= end and (new := data[end - offset :]):
            self.append(new)
        return self.end()

    def skip_to(self, offset: int) -> None:
        """If the log ends before `offset`, drop its content and go on from there."""
        if self.end() < offset:
            older = _segment_starts(_list_folder(self.folder))
            os.makedirs(self.folder, exist_ok=True)
            _start_segment(self.folder, offset, dropping=older)

    @contextmanager
    def bell(self) -> Generator[int]:
        """Yield a descriptor that becomes readable whenever any process appends to the log."""
        os.makedirs(self.folder, exist_ok=True)
        # The pipe is named only once it is open, since a bell without a listener is removed.
        temporary = os.path.join(self.folder, os.urandom(8).hex())
        os.mkfifo(temporary, 0o600)
        descriptor = os.open(temporary, os.O_RDWR | os.O_NONBLOCK)
        try:
            os.rename(temporary, temporary + _BELL)
            yield descriptor
        finally:
            os.close(descriptor)
            with suppress(FileNotFoundError):
                os.remove(temporary + _BELL)

    def read(self, offset: int, size: int) -> tuple[int, bytes]:
        """Return where the bytes start, and the bytes from `offset` or the oldest that are kept."""
        starts = _segment_starts(_list_folder(self.folder))
        offset = max([offset, *starts[:1]])
        data = b""
        for start in starts:
            position = offset + len(data) - start
            if position >= 0:
                with suppress(FileNotFoundError), open(_segment(self.folder, start), "rb") as file:
                    # A file system refuses to seek beyond its largest possible file.
                    if position < os.fstat(file.fileno()).st_size:
                        file.seek(position)
                        data += file.read(size - len(data))
        return offset, data

    def end(self) -> int:
        """Return the offset of the next byte that will be written."""
        with suppress(FileNotFoundError):
            for start in _segment_starts(_list_folder(self.folder))[-1:]:
                return start + os.path.getsize(_segment(self.folder, start))
        return 0

    def last_written(self) -> float:
        """Return the time of the last output, on the wall clock, or 0."""
        with suppress(OSError):
            for start in _segment_starts(_list_folder(self.folder))[-1:]:
                return os.path.getmtime(_segment(self.folder, start))
        return 0

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def log_folders(home: Home) -> set[str]:
    return {home.file("logs", name) for name in _list_folder(home.file("logs"))}


def remove_log_folders(folders: Collection[str]) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def trim_logs(home: Home, most_bytes: int, in_use: Collection[str]) -> None:
    """Delete the output in the least recently written logs, until all fit in `most_bytes`.

    It leaves those of the sessions whose ids are `in_use`. An emptied log keeps its offset, so
    its readers learn how much was dropped.
    """
    spared = {SessionLog(home, id).folder for id in in_use}
    logs = {folder: _segments_in(folder) for folder in log_folders(home)}
    excess = sum(s.st_size for log in logs.values() for s in log.values()) - most_bytes
    filled = {folder: log for folder, log in logs.items() if any(s.st_size for s in log.values())}
    for folder in sorted(filled.keys() - spared, key=lambda f: logs[f][max(logs[f])].st_mtime):
        if excess <= 0:
            return
        log = logs[folder]
        with suppress(OSError):  # its session may have been deleted meanwhile
            end = max(log) + log[max(log)].st_size
            _start_segment(folder, end, dropping=log.keys() - {end})
        excess -= sum(status.st_size for status in log.values())


def _list_folder(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


def _start_segment(folder: str, start: int, dropping: Collection[int]) -> None:
    open(_segment(folder, start), "ab").close()
    for old in dropping:
        os.remove(_segment(folder, old))


def _segments_in(folder: str) -> dict[int, os.stat_result]:
    """Return each segment's file status by its start offset, or nothing on an error."""
    try:
        starts = _segment_starts(os.listdir(folder))
        return {start: os.stat(_segment(folder, start)) for start in starts}
    except OSError:
        return {}


def _segment(folder: str, start: int) -> str:
    return os.path.join(folder, f"{start:015}.log")


def _segment_starts(names: list[str]) -> list[int]:
    """Return the offset at which each segment starts, which is also its name."""
    return sorted(int(name.removesuffix(".log")) for name in names if re.fullmatch(_SEGMENT, name))


def _ring(bell: str) -> None:
    """Wake the follower that listens on a named pipe, or remove the pipe if it has none."""
    try:
        with open(os.open(bell, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as pipe:
            pipe.write(b".")
    except OSError as error:
        if error.errno == errno.ENXIO:  # its listener was killed
            with suppress(FileNotFoundError):
                os.remove(bell)
