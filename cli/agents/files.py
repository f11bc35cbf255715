"""Reads and writes files that belong to an agent CLI or its user."""

import os
import shutil
from contextlib import suppress


def read_text(path: str) -> str | None:
    """Exactly what is there, line ends included. None if there is no such file."""
    try:
        with open(path, encoding="utf-8", newline="") as file:
            return file.read()
    except FileNotFoundError:
        return None


def write_if_changed(path: str, text: str) -> bool:
    """A reader sees the old text or the new. A link stays a link, and the mode stays too."""
    if read_text(path) == text:
        return False
    path = os.path.realpath(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = f"{path}.{os.urandom(4).hex()}.new"
    try:
        with open(draft, "w", encoding="utf-8", newline="") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)
    return True


def remove_with_its_empty_folders(path: str, top: str) -> None:
    """Goes no higher than the folder `top`."""
    os.remove(path)
    with suppress(OSError):
        while (path := os.path.dirname(path)).startswith(top):
            os.rmdir(path)
