"""How a command's arguments are declared, and the kinds of value that they take."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace

from ...actors.base.durations import parse_duration
from ...actors.base.fast_imports import Any
from ...storage.errors import MootError

Args = SimpleNamespace  # what a command line gave: an attribute for each argument


def usage_error(message: str) -> MootError:
    return MootError("usage", message)


class Argument:
    """It is declared in the terms of argparse's `add_argument`. One without `help` is hidden."""

    def __init__(self, *names: str, **options: Any) -> None:
        self.names = names
        self.options = options
        self.name = names[-1].lstrip("-").replace("-", "_")
        self.dest: str = options.get("dest", self.name)
        self.help: str = options.get("help", "")
        self.nargs: str | None = options.get("nargs")
        self.choices: Sequence[str] = options.get("choices", ())
        self.convert: Callable[[str], object] = options.get("type", str)
        self.is_positional = not names[0].startswith("-")
        self.is_switch = options.get("action") == "store_true"
        self.is_list = options.get("action") == "append" or self.nargs in ("+", "*")

    @property
    def is_required(self) -> bool:
        if self.is_positional:
            return self.nargs in (None, "+")
        return self.options.get("required", False)

    @property
    def default(self) -> object:
        if self.nargs == "*":
            return []
        return self.options.get("default", False if self.is_switch else None)


arg = Argument


def flag(*names: str, help: str = "") -> Argument:
    return arg(*names, action="store_true", help=help)


def optional(name: str, help: str) -> Argument:
    return arg(name, nargs="?", help=help)


def duration(text: str) -> float:
    return parse_duration(text, bare_seconds=True)


def whole_number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise usage_error(f"{text!r} is not a whole number.")
    return int(text)


def not_empty(text: str) -> str:
    if not text:
        raise usage_error("It is empty. Is a variable unset?")
    return text


def positive_number(text: str) -> int:
    if not whole_number(text):
        raise usage_error("It must be 1 or more.")
    return int(text)


TIMEOUT = arg("--timeout", type=duration, metavar="D", help="give up after this long, and exit 3")
KEY = arg(
    "--key", type=not_empty, metavar="K", help="a repeat with the same key is stored only once"
)
ALL_PROJECTS = flag("--all-projects", help="of every project, not only this one")
