"""The shell command of an installed hook: how moot writes it, and how it knows it again."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

from ...actors.base.lull_file import LULLS

# A teammate may share the settings and have no moot. The hook then succeeds without a word, once
# it has read the event, because an agent reports a hook that closes its input early.
_BEFORE = "command -v moot >/dev/null && exec "
_AFTER = "; cat >/dev/null 2>&1; exit 0"
_NOTE = " # there before moot: "

_BARE = r"moot hook \w+(?: --pager| --approvals)?"  # The first release installed only this.
# The link is named after the agent's process, so another agent that inherits the variable has none.
_LULL_LINKS = {
    "claude": f'"$MOOT_HOME/{LULLS}/$CLAUDE_PID"',
    "codex": f'"$MOOT_HOME/{LULLS}/$PPID"',
    "gemini": f'"$GEMINI_CLI_MOOT_HOME/{LULLS}/$PPID"',
}
_STOP_IN_A_LULL = {
    agent: f"test -f {link} && test -x {link} && echo >{link} && exec cat >/dev/null; "
    for agent, link in _LULL_LINKS.items()
}
_GUARDED = (
    f"(?:{'|'.join(map(re.escape, _STOP_IN_A_LULL.values()))})?"
    f"{re.escape(_BEFORE)}{_BARE}{re.escape(_AFTER)}(?:{re.escape(_NOTE)}.*)?"
)


class FoundHook(NamedTuple):
    """One of moot's hooks, with the index of its group and its position in that group."""

    group: int
    position: int
    command: str

    @property
    def is_guarded(self) -> bool:
        return _BEFORE in self.command

    @property
    def noted(self) -> list[str]:
        note = self.command.partition(_NOTE)[2]
        return note.split(", ") if note else []


def command_for(agent: str, *flags: str) -> str:
    return f"{_BEFORE}moot hook {' '.join([agent, *flags])}{_AFTER}"


def stop_in_a_lull(agent: str) -> str:
    """What goes before the command that runs after each tool call."""
    return _STOP_IN_A_LULL[agent]


def with_note(command: str, names: list[str]) -> str:
    """Adds a shell comment that names what `remove` has to leave in the file.

    There it goes wherever the file goes, and no agent takes it for an unknown setting.
    """
    return command + _NOTE + ", ".join(names) if names else command


def our_hooks_in(groups: Any) -> Iterator[FoundHook]:
    """`groups` is what the settings hold for one event, which may have any shape."""
    for group_index, group in enumerate(_list(groups)):
        for index, hook in enumerate(_list(_member(group, "hooks"))):
            command = str(_member(hook, "command"))
            if re.fullmatch(f"{_BARE}|{_GUARDED}", command):
                yield FoundHook(group_index, index, command)


def _list(value: Any) -> list[Any]:
    return cast(list[Any], value) if isinstance(value, list) else []


def _member(value: Any, name: str) -> Any:
    return cast(dict[str, Any], value).get(name) if isinstance(value, dict) else None
