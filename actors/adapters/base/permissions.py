"""What a headless run may do without asking, and which of its calls were refused."""

import re
import shlex
from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

from ...base.text import one_line
from . import Json

_SHELL_SYNTAX = re.compile(r"[;&|<>`\n]|\$\(")
_BETWEEN_COMMANDS = re.compile(r"""('[^']*'|"[^"]*")|&&|\|\||[;|\n]""")
_WITH_SUBCOMMANDS = "bun|bundle|cargo|docker|git|go|make|moot|npm|npx|pip|pnpm|poetry|uv|yarn"
_CALL_CHARACTERS = 200
_REFUSALS_KEPT = 10


class Grant(NamedTuple):
    """What a headless run may do without asking.

    It may edit the files in `worktree`, which was made from `checkout`, run exactly the `check`,
    and run any command that starts with the words of an entry in `allow`.
    """

    worktree: str = ""
    checkout: str = ""
    check: str = ""
    allow: Sequence[str] = ()

    @property
    def exact_commands(self) -> list[str]:
        """The check and each of its parts, since agents judge a compound command part by part."""
        return _whole_and_parts(self.check)

    def covers(self, command: str) -> bool:
        """Return whether a shell command may run without asking."""
        if command.strip() in self.exact_commands:
            return True
        is_allowed = any(f"{command} ".startswith(f"{words} ") for words in self.allow)
        return is_allowed and not _SHELL_SYNTAX.search(command)


class ToolCalls:
    """The tool calls of a run that were refused, and whether any edit was made."""

    def __init__(self) -> None:
        self.has_edited = False
        self._refused: dict[str, Json] = {}

    def refuse_edit(self, path: str) -> None:
        self.refuse_tool(f"edit {path}".rstrip(), is_edit=True)

    def refuse_command(self, command: str) -> None:
        self.refuse_tool(command, allow=_first_words(command))

    def record(self) -> Json:
        """Return what to add to the run's exit record."""
        calls = sorted(self._refused.values(), key=lambda call: not call["is_edit"])
        return {"refused": calls[:_REFUSALS_KEPT], "has_edited": self.has_edited}

    def refuse_tool(self, call: str, allow: str = "", *, is_edit: bool = False) -> None:
        """Record a refused call. `allow` is the value of `--allow` that would permit it."""
        call = one_line(call, _CALL_CHARACTERS)
        self._refused[call] = {"call": call, "allow": one_line(allow, 80), "is_edit": is_edit}


def has_flag(command: Sequence[str], *flags: str) -> bool:
    return any(word.partition("=")[0] in flags for word in command)


def _whole_and_parts(command: str) -> list[str]:
    """List a shell command, and then each of the commands that it joins together."""
    parts = _BETWEEN_COMMANDS.sub(lambda found: found[1] or "\0", command).split("\0")
    return list(dict.fromkeys(filter(None, map(str.strip, [command, *parts]))))


def _first_words(command: str) -> str:
    """Return the value of `--allow` for a command: its program, and any subcommand."""
    parts = [part for part in _whole_and_parts(command) if not part.startswith("cd ")]
    simple = next((part for part in parts if not re.search(r"&&|[;|\n]", part)), "")
    try:
        program, *arguments = dropwhile(lambda word: "=" in word, shlex.split(simple))
    except ValueError:
        return ""
    has_subcommands = re.fullmatch(_WITH_SUBCOMMANDS, program)
    if arguments[:1] == ["-m"] or (program, *arguments[:1]) in (("npm", "run"), ("uv", "run")):
        return " ".join([program, *arguments[:2]])
    is_a_subcommand = has_subcommands and arguments and re.fullmatch(r"\w[\w-]*", arguments[0])
    return f"{program} {arguments[0]}" if is_a_subcommand else program
