"""Reading and writing an agent's settings files."""

import codecs
import json
import os
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

from ...base.home import write_atomically
from . import Json

Additions = dict[tuple[str, ...], list[Any]]  # The keys that lead to a list, and moot's entries.

STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*"|//[^\r\n]*|/\*.*?\*/', re.DOTALL)


class Problem(NamedTuple):
    """Something that keeps moot from working with an agent. Both members are sentences."""

    problem: str
    remedy: str


def system_folder(name: str, *, on_macos: str) -> str:
    """Return the folder in which an administrator puts an agent's settings."""
    is_macos = sys.platform == "darwin"
    return f"/Library/Application Support/{on_macos}" if is_macos else f"/etc/{name}"


def read_text(path: str) -> str | None:
    """Return a file's text with its own line ends, or None if there is no such file."""
    try:
        return Path(path).read_bytes().decode("utf-8-sig")
    except FileNotFoundError:
        return None


def has_bom(path: str) -> bool:
    return os.path.exists(path) and Path(path).read_bytes().startswith(codecs.BOM_UTF8)


def write_if_changed(path: str, text: str) -> bool:
    """Replace a file's text atomically, keeping any link, its mode and its byte-order mark."""
    if read_text(path) == text:
        return False
    path = os.path.realpath(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    content = text.encode("utf-8-sig" if has_bom(path) else "utf-8")
    write_atomically(path, content, synced="content", private=False)
    return True


def write_json_files(folder: str, files: dict[str, Json]) -> None:
    for name, content in files.items():
        write_if_changed(os.path.join(folder, name), json.dumps(content))


def blank_comments(text: str) -> str:
    """Replace the comments in JSON by spaces, so that all else keeps its position."""
    return STRING_OR_COMMENT.sub(
        lambda found: found[0] if found[0][0] == '"' else re.sub(r"[^\r\n]", " ", found[0]), text
    )
