"""The paths in the home (moot's state folder), and safe ways to write files."""

import fcntl
import os
from collections.abc import Generator, Mapping
from contextlib import contextmanager, suppress

from ...storage.errors import MootError
from .fast_imports import Literal

_LONGEST_SOCKET_PATH = 100

Synced = Literal["fully", "content", "no"]


def default_home(environment: Mapping[str, str]) -> str:
    state = environment.get("XDG_STATE_HOME") or "~/.local/state"
    return environment.get("MOOT_HOME") or os.path.join(state, "moot")


class Home:
    """The folder that holds a runtime's state, and the paths in it."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = os.path.realpath(os.path.expanduser(path or default_home(os.environ)))
        self.database = self.file("moot.db")
        self.config = self.file("config.toml")
        self.operator_token = self.file("operator.token")
        self.secret = self.file("secret")
        self.lock = self.file("lock")
        self.machine = self.file("machine")
        self.interpreter = self.file("interpreter")
        self.port = self.file("port")
        self.stopped = self.file("stopped")
        self.watcher = self.file("watcher")
        self.heartbeat = self.file("heartbeat")
        self.outages = self.file("outages.json")
        self.daemon_log = self.file("daemon.log")

    def __fspath__(self) -> str:
        return self.path

    def file(self, *parts: str) -> str:
        return os.path.join(self.path, *parts)

    @property
    def socket(self) -> str:
        """The daemon's socket: in the home, or under /tmp if that path would be too long."""
        beside = self.file("moot.sock")
        if len(os.fsencode(beside)) <= _LONGEST_SOCKET_PATH:
            return beside
        import zlib

        folder = f"/tmp/moot-{os.getuid()}"
        make_private_folder(folder)
        path = os.fsencode(self.path)
        return f"{folder}/{zlib.crc32(path):08x}{zlib.adler32(path):08x}.sock"

    def create(self) -> None:
        make_private_folder(self.path)

    def machine_id(self) -> str:
        """Return the id that runs and pids of this machine are stored with. Create it if missing.

        The id belongs to the home, which has the runs' locks. A hostname may be shared or change.
        """
        if not read_if_there(self.machine):
            self.create()
            # Of several first users, one writes the id while the others wait on the empty file.
            with open(os.open(self.machine, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as empty:
                fcntl.flock(empty, fcntl.LOCK_EX)
                if not read_if_there(self.machine):
                    write_atomically(self.machine, os.urandom(16).hex() + "\n")
        return read_if_there(self.machine)


def make_private_folder(path: str) -> None:
    """Create a folder that only this user may enter, or make an existing one so."""
    try:
        os.makedirs(path, mode=0o700, exist_ok=True)
        status = os.lstat(path)
        if status.st_uid != os.getuid():
            raise MootError("bad-home", f"{path} belongs to another user. Set MOOT_HOME.")
        if status.st_mode & 0o077:
            os.chmod(path, 0o700)
    except OSError as error:
        message = f"Cannot use {path} as a folder: {error.strerror}. Set MOOT_HOME."
        raise MootError("bad-home", message) from None


@contextmanager
def writing_to(home: Home) -> Generator[None]:
    """Report an `OSError` in the block as `bad-home`."""
    try:
        yield
    except OSError as error:
        raise MootError("bad-home", f"Cannot write to {home.path}: {error.strerror}.") from None


def write_atomically(
    path: str, content: str | bytes, *, synced: Synced = "fully", private: bool = True
) -> None:
    """Replace a file, so that readers see all of the old content or all of the new.

    `synced` says what a power cut may leave: with "fully" only the new content, with "content"
    the old or the new, and with "no" also an empty or partial file.

    A private file is moot's own: only its owner may read it, and only one thread of a process
    writes it at a time. Any other file keeps its mode, and several threads may write it at once.
    """
    temporary = f"{path}.{os.getpid() if private else os.urandom(4).hex()}.new"
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    try:
        with open(os.open(temporary, flags, 0o600 if private else 0o666), "wb") as file:
            if not private:
                with suppress(FileNotFoundError):
                    os.chmod(temporary, os.stat(path).st_mode & 0o7777)
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            if synced == "fully":
                _flush_to_disk(file.fileno())
            elif synced == "content":
                os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        if os.path.isfile(temporary):
            os.remove(temporary)
        raise
    if synced == "fully":
        sync(os.path.dirname(path))


def sync(path: str) -> None:
    """Make a file, or the entries of a folder, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        _flush_to_disk(descriptor)
    finally:
        os.close(descriptor)


def _flush_to_disk(descriptor: int) -> None:
    os.fsync(descriptor)
    # On macOS `fsync` leaves the data in the drive's cache, where a power cut loses it.
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):  # network file systems refuse it
            fcntl.fcntl(descriptor, full_sync)


def read_if_there(path: str) -> str:
    """Return a file's text without surrounding white space, or "" if there is no such file."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read().strip()
    except (FileNotFoundError, NotADirectoryError):
        return ""
