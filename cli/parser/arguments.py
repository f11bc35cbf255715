"""Declarations of a command's arguments, and converters for their values."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace

from ...actors.base.units import parse_duration
from ...storage.errors import MootError


class Args(SimpleNamespace):
    """A parsed command line, with an attribute for each argument."""

    def pick(self, *names: str) -> dict[str, object]:
        """Return these arguments by name, to pass on as the parameters of a method."""
        return {name: getattr(self, name) for name in names}


def usage_error(message: str) -> MootError:
    return MootError("usage", message)


class Argument:
    """A positional argument or a flag.

    A `switch` takes no value. A `repeatable` flag collects all its values in one list. The other
    options mean what they do in argparse, and `nargs` is "?", "*" or "+".
    An argument without `help` is left out of the help. `%(choices)s` in `help` lists the choices.
    """

    def __init__(
        self,
        *names: str,
        help: str = "",
        switch: bool = False,
        repeatable: bool = False,
        nargs: str | None = None,
        type: Callable[[str], object] = str,
        choices: Sequence[str] = (),
        required: bool = False,
        default: object = None,
        dest: str = "",
        metavar: str = "",
    ) -> None:
        self.names = names
        self.name = names[-1].lstrip("-").replace("-", "_")
        self.dest = dest or self.name
        self.help = help.replace("%(choices)s", ", ".join(choices))
        self.nargs = nargs
        self.choices = choices
        self.convert = type
        self.is_positional = not names[0].startswith("-")
        self.is_switch = switch
        self.is_repeatable = repeatable
        self.takes_many = nargs in ("+", "*")
        self.is_list = self.is_repeatable or self.takes_many
        self.is_required = nargs in (None, "+") if self.is_positional else required
        self.metavar = metavar or self._default_metavar()
        self.label = self.metavar if self.is_positional else "/".join(names)
        self._default = False if switch else default

    @property
    def default(self) -> object:
        return [] if self.nargs == "*" else self._default

    def _default_metavar(self) -> str:
        if self.is_positional:
            return self.name.upper()
        if self.choices:
            return f"{{{','.join(self.choices)}}}"
        return _METAVARS.get(self.convert, self.name.upper())


arg = Argument


def flag(*names: str, help: str = "") -> Argument:
    return arg(*names, switch=True, help=help)


def optional(name: str, help: str) -> Argument:
    """Declare a positional argument that may be left out."""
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


_METAVARS: dict[object, str] = {duration: "D", whole_number: "N", positive_number: "N"}

TIMEOUT = arg("--timeout", type=duration, help="give up after this long, and exit 3")
KEY = arg(
    "--key", type=not_empty, metavar="K", help="a repeat with the same key is stored only once"
)
ALL_PROJECTS = flag("--all-projects", help="of every project, not only this one")
