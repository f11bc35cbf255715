"""The shell commands of moot's hooks, and how to find them again in an agent's settings."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

from ...base.no_mail_file import NO_MAIL_FOLDER
from . import Json

Hooks = dict[str, list[Json]]  # For each event, its groups of hooks.

HOOK_TIMEOUT_SECONDS = 15
_WAITING_TIMEOUT_SECONDS = 20 * 24 * 3600
# A teammate may share the settings and have no moot. The hook then succeeds without a word, once
# it has read the event, because an agent reports a hook that closes its input early.
_BEFORE = "command -v moot >/dev/null && exec "
_AFTER = "; cat >/dev/null 2>&1; exit 0"
_SKIP = "test -f LINK && test -x LINK && echo >LINK && exec cat >/dev/null; "
_NOTE = " # there before moot: "

_BARE_HOOK = r"moot hook \w+(?: --pager| --approvals)?"
_ANY_SKIP = re.escape(_SKIP).replace("LINK", rf'"\$\w+/{NO_MAIL_FOLDER}/\$\w+"')
_OUR_HOOK = (
    f"{_BARE_HOOK}|(?:{_ANY_SKIP})?"
    f"{re.escape(_BEFORE)}{_BARE_HOOK}{re.escape(_AFTER)}(?:{re.escape(_NOTE)}.*)?"
)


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


def no_mail_check(home: str, pid: str) -> str:
    """Return the shell code that ends a hook at once while its session's no-mail flag is set.

    The link to the flag is named after the agent's process, so another agent that inherits the
    variables has none.
    """
    return _SKIP.replace("LINK", f'"{home}/{NO_MAIL_FOLDER}/{pid}"')


def with_note(command: str, names: list[str]) -> str:
    """Add a shell comment that names what `moot hooks remove` has to leave in the file.

    There it goes wherever the file goes, and no agent takes it for an unknown setting.
    """
    return command + _NOTE + ", ".join(names) if names else command


def our_hooks_in(groups: Any) -> Iterator[FoundHook]:
    """Find moot's hooks in what the settings have for one event, which may have any shape."""
    for group_index, group in enumerate(_as_list(groups)):
        for index, hook in enumerate(_as_list(_member(group, "hooks"))):
            if re.fullmatch(_OUR_HOOK, command := str(_member(hook, "command"))):
                yield FoundHook(group_index, index, command)


def _as_list(value: Any) -> list[Any]:
    return cast(list[Any], value) if isinstance(value, list) else []


def _member(value: Any, name: str) -> Any:
    return cast(Json, value).get(name) if isinstance(value, dict) else None
