"""The text of a command's `--help`."""

from collections.abc import Sequence
from textwrap import wrap

from .arguments import Argument
from .command import Command
from .parsing import HELP_FLAGS

_WIDTH = 96
_WIDEST_LABEL = 24


def format_help(command: Command) -> str:
    shown = [argument for argument in command.arguments if argument.help]
    positionals = [(a.metavar, a.help) for a in shown if a.is_positional]
    options = [(", ".join(HELP_FLAGS), "show this help message and exit")]
    options += [(_format_flag(a), a.help) for a in shown if not a.is_positional]
    width = min(_WIDEST_LABEL, max(len(label) for label, _ in positionals + options))
    program = " [-- COMMAND...]" if command.takes_command else ""
    parts = [
        f"usage: moot {format_usage(command)} [options]{program}",
        command.description,
        _format_section("positional arguments:", positionals, width) if positionals else "",
        _format_section("options:", options, width),
        f"example:\n  {command.example}",
    ]
    return "\n\n".join(filter(None, parts))


def format_usage(command: Command) -> str:
    """Return the command's name and positional arguments, such as `queue diff NAME [NUMBER...]`."""
    shapes = {None: "{}", "?": "[{}]", "*": "[{}...]", "+": "{}..."}
    words = (shapes[a.nargs].format(a.metavar) for a in command.positionals)
    return " ".join([command.name, *words])


def _format_flag(flag: Argument) -> str:
    value = f"{flag.metavar} [{flag.metavar} ...]" if flag.takes_many else flag.metavar
    return ", ".join(name if flag.is_switch else f"{name} {value}" for name in flag.names)


def _format_section(title: str, rows: Sequence[tuple[str, str]], width: int) -> str:
    lines = [title]
    for label, text in rows:
        if len(label) > width:
            lines.append(f"  {label}")
            label = ""
        for line in wrap(text, _WIDTH - width - 4):
            lines.append(f"  {label:{width}}  {line}")
            label = ""
    return "\n".join(lines)
