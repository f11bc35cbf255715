"""The file that has the key to a fleet's secrets in PostgreSQL."""

import os
import re

from ...storage.secrets import key_error
from ..base.home import Home, read_if_there, write_atomically, writing_to
from ..kernel.actor import logger

_KEY_BYTES = 32


class KeyFile:
    """The home's `storage.key`. It is never replaced, since a database or a dump may need it."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self.path = home.file("storage.key")

    def read(self) -> bytes | None:
        """Return the key, or None if the file is missing or empty. Raise if it is unusable."""
        try:
            text = read_if_there(self.path)
        except UnicodeDecodeError:
            raise key_error(self, "is damaged") from None
        except OSError as error:
            raise key_error(self, f"cannot be read ({error.strerror})") from None
        if text and not re.fullmatch(f"[0-9a-fA-F]{{{2 * _KEY_BYTES}}}", text):
            raise key_error(self, "is damaged")
        return bytes.fromhex(text) or None

    def make(self) -> bytes:
        key = os.urandom(_KEY_BYTES)
        with writing_to(self._home):
            write_atomically(self.path, f"{key.hex()}\n")
        logger.info("Made %s. Standbys and restored dumps need it, so keep a copy.", self.path)
        return key
