"""A disk that fails on demand, as an apsw VFS. Pass its `name` as `Overrides.vfs`.

The real files stand for the kernel's cache. What has been synced is kept apart, so that a power
cut can take back the rest. Nothing is really synced, which keeps the tests quick.

It wraps the VFS of the checksums, but has to act as if it lay beneath. So its own reads and its
half writes come in sizes that are no page's, which that VFS passes on untouched.

One difference from a real disk: apsw raises an injected error even where SQLite ignores it, as in
the checkpoint of a connection that closes. The connection is closed all the same.
"""

import os
import random
from contextlib import suppress
from itertools import count
from pathlib import Path

import apsw

from moot.storage.sqlite.checksums import checksum_vfs

_SECTOR = 512
_READ = 1 << 16
_CHANGES = {"write", "truncate", "sync", "delete"}
_EVERYTHING = _CHANGES | {"open", "read", "size"}

# The operations at which each fault can strike.
FAULTS = {
    "io-error": _EVERYTHING,  # that one operation fails
    "broken": _EVERYTHING,  # it and all later ones fail
    "full": {"write"},  # it stops half way, and later writes fail
    "crash": _CHANGES,  # the process dies, and what it has not synced stays in the cache
    "power-cut": _CHANGES,  # all that is not synced is lost
    "torn": _CHANGES,  # each sector that is not synced is kept, lost or garbled
}
# After one of these, close every connection before `mend`.
FATAL = ("crash", "power-cut", "torn")

_numbers = count()


class Disk(apsw.VFS):
    """`fail_tasks` plans a fault, `struck` says whether it has come, and `mend` ends it.

    `on_death` is called at each operation that meets a fatal fault.
    """

    def __init__(self, seed=0):
        self.name = f"faulty-disk-{next(_numbers)}"
        super().__init__(self.name, base=checksum_vfs())
        self.struck = False
        self._random = random.Random(seed)
        self._fault = None
        self._countdown = 0
        self._unsynced = {}
        self.on_death = lambda: None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.unregister()

    @property
    def has_killed(self):
        return self.struck and self._fault in FATAL

    def fail(self, fault, after=0):
        """Lets `after` of the fault's operations pass, and strikes at the next."""
        assert fault in FAULTS
        self._fault, self._countdown, self.struck = fault, after, False

    def cut_power(self, fault="power-cut"):
        """Strikes now, between two operations."""
        self._fault, self.struck = fault, True

    def mend(self):
        """Makes the disk work again. After a power cut, the files hold only what survived it."""
        if self.struck and self._fault in ("power-cut", "torn"):
            for path, unsynced in self._unsynced.items():
                Path(path).write_bytes(
                    unsynced.torn(self._random) if self._fault == "torn" else unsynced.before
                )
            self._unsynced.clear()
        self._fault, self.struck = None, False

    def xOpen(self, name, flags):
        self._attempt("open")
        return _File(self, name, flags)

    def xDelete(self, path, syncdir):
        self._attempt("delete")
        self._unsynced.pop(path, None)
        with suppress(FileNotFoundError):
            os.remove(path)

    def _attempt(self, operation):
        if self._fault is None:
            return
        applies = operation in FAULTS[self._fault]
        if self.struck:
            fails = self._fault in FATAL or (applies and self._fault != "io-error")
        else:
            fails = self.struck = applies and not self._countdown
            self._countdown -= applies
        if self.has_killed:
            self.on_death()
        if fails and self._fault == "full":
            raise apsw.FullError("database or disk is full")
        if fails:
            raise apsw.IOError("disk I/O error")


class _Unsynced:
    """A file as of its last sync, and the changes since. A change with no data truncates."""

    def __init__(self, before):
        self.before = before
        self.changes = []

    def torn(self, chance):
        content = bytearray(self.before)
        survival = chance.choice([0.5, 0.95, 1])  # or a long transaction would never get through
        for offset, data in self.changes:
            if data is None:
                if chance.random() < survival:
                    del content[offset:]
                continue
            for start, piece in _by_sector(offset, data):
                if chance.random() >= survival:
                    if chance.random() < 0.8:
                        continue
                    piece = chance.randbytes(len(piece))
                content.extend(bytes(max(0, start - len(content))))
                content[start : start + len(piece)] = piece
        return content


def _by_sector(offset, data):
    while data:
        size = _SECTOR - offset % _SECTOR
        yield offset, data[:size]
        offset, data = offset + size, data[size:]


class _File(apsw.VFSFile):
    def __init__(self, disk, name, flags):
        super().__init__(checksum_vfs(), name, flags)
        self._disk = disk
        self._path = name.filename() if isinstance(name, apsw.URIFilename) else name

    def xRead(self, amount, offset):
        self._disk._attempt("read")
        return super().xRead(amount, offset)

    def xFileSize(self):
        self._disk._attempt("size")
        return super().xFileSize()

    def xWrite(self, data, offset):
        had_struck = self._disk.struck
        try:
            self._disk._attempt("write")
        except apsw.Error:
            if not had_struck:
                half = bytes(data)[: len(data) // 2]
                for at in range(0, len(half), _SECTOR // 2):
                    self._write(half[at : at + _SECTOR // 2], offset + at)
            raise
        self._write(bytes(data), offset)

    def xTruncate(self, size):
        self._disk._attempt("truncate")
        self._changes().append((size, None))
        super().xTruncate(size)

    def xSync(self, flags):
        self._disk._attempt("sync")
        self._disk._unsynced.pop(self._path, None)

    def _write(self, data, offset):
        changes = self._changes()
        super().xWrite(data, offset)
        changes.append((offset, self._read(len(data), offset)))  # a page has its checksum by now

    def _changes(self):
        unsynced = self._disk._unsynced
        if self._path not in unsynced:
            # Closing a second descriptor of the file would drop SQLite's locks on it.
            unsynced[self._path] = _Unsynced(self._content())
        return unsynced[self._path].changes

    def _content(self):
        size = super().xFileSize()
        return b"".join(self._read(min(_READ, size - at), at) for at in range(0, size, _READ))

    def _read(self, amount, offset):
        return super().xRead(1, offset) + super().xRead(amount - 1, offset + 1)
