"""Helpers for an agent's settings: reading and writing its files, and the commands of hooks."""

import codecs
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast

from ...base.home import write_atomically
from ...base.no_mail_file import LULLS
from . import Json

Hooks = dict[str, list[Json]]  # For each event, its groups of hooks.
Additions = dict[tuple[str, ...], list[Any]]  # The keys that lead to a list, and moot's entries.

HOOK_TIMEOUT_SECONDS = 15
STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*"|//[^\r\n]*|/\*.*?\*/', re.DOTALL)

_WAITING_TIMEOUT_SECONDS = 20 * 24 * 3600
# A teammate may share the settings and have no moot. The hook then succeeds without a word, once
# it has read the event, because an agent reports a hook that closes its input early.
_BEFORE = "command -v moot >/dev/null && exec "
_AFTER = "; cat >/dev/null 2>&1; exit 0"
_SKIP = "test -f LINK && test -x LINK && echo >LINK && exec cat >/dev/null; "
_NOTE = " # there before moot: "

_BARE_HOOK = r"moot hook \w+(?: --pager| --approvals)?"
_ANY_SKIP = re.escape(_SKIP).replace("LINK", rf'"\$\w+/{LULLS}/\$\w+"')
_OUR_HOOK = (
    f"{_BARE_HOOK}|(?:{_ANY_SKIP})?"
    f"{re.escape(_BEFORE)}{_BARE_HOOK}{re.escape(_AFTER)}(?:{re.escape(_NOTE)}.*)?"
)


class Problem(NamedTuple):
    """Something that keeps moot from working with an agent. Both members are sentences."""

    problem: str
    remedy: str


class FoundHook(NamedTuple):
    """One of moot's hooks, with the index of its group and its position in that group."""

    group: int
    position: int
    command: str

    @property
    def noted(self) -> list[str]:
        """The names that `with_note` has added."""
        note = self.command.partition(_NOTE)[2]
        return note.split(", ") if note else []


def hook_command(agent: str, *flags: str) -> str:
    return f"{_BEFORE}moot hook {' '.join([agent, *flags])}{_AFTER}"


def waiting_hook(agent: str, flag: str) -> Json:
    """Return a hook that may wait for days."""
    command = hook_command(agent, flag)
    return {"type": "command", "command": command, "timeout": _WAITING_TIMEOUT_SECONDS}


def skip_without_mail(home: str, pid: str) -> str:
    """Return the shell code that ends a hook at once while its session's no-mail flag is set.

    The link to the flag is named after the agent's process, so another agent that inherits the
    variables has none.
    """
    return _SKIP.replace("LINK", f'"{home}/{LULLS}/{pid}"')


def with_note(command: str, names: list[str]) -> str:
    """Add a shell comment that names what `moot hooks remove` has to leave in the file.

    There it goes wherever the file goes, and no agent takes it for an unknown setting.
    """
    return command + _NOTE + ", ".join(names) if names else command


def our_hooks_in(groups: Any) -> Iterator[FoundHook]:
    """Find moot's hooks in what the settings hold for one event, which may have any shape."""
    for group_index, group in enumerate(_list(groups)):
        for index, hook in enumerate(_list(_member(group, "hooks"))):
            command = str(_member(hook, "command"))
            if re.fullmatch(_OUR_HOOK, command):
                yield FoundHook(group_index, index, command)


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


def has_byte_order_mark(path: str) -> bool:
    return os.path.exists(path) and Path(path).read_bytes().startswith(codecs.BOM_UTF8)


def write_if_changed(path: str, text: str) -> bool:
    """Replace a file's text atomically, keeping any link, its mode and its byte-order mark."""
    if read_text(path) == text:
        return False
    path = os.path.realpath(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    content = text.encode("utf-8-sig" if has_byte_order_mark(path) else "utf-8")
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


def parse_json_object(text: str, *, allows_comments: bool) -> Json:
    """Parse a settings file. A blank one counts as an empty object."""
    bare = blank_comments(text) if allows_comments else text
    value = json.loads(bare if text.strip() else "{}")
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    return cast(Json, value)


def _list(value: Any) -> list[Any]:
    return cast(list[Any], value) if isinstance(value, list) else []


def _member(value: Any, name: str) -> Any:
    return cast(Json, value).get(name) if isinstance(value, dict) else None
