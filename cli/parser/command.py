"""How a command is declared, and how its command line is parsed."""

from collections.abc import Callable, Sequence

from ...actors.base.fast_imports import TYPE_CHECKING
from ...storage.errors import MootError
from .arguments import Args, Argument, arg, flag, not_empty

if TYPE_CHECKING:
    from .context import Cli
    from .full_parser import FullParser

Run = Callable[["Cli"], int | None]

COMMANDS: dict[str, "Command"] = {}

_GLOBAL = (
    flag("--json", help="print JSON"),
    flag("--brief", help="print short text for a model, and say what was left out"),
    arg(
        "--as",
        dest="acting_as",
        type=not_empty,
        metavar="NAME",
        help="act as this session (operator only)",
    ),
    arg("--project", type=not_empty, metavar="P", help="in this project, not this folder's"),
)
GLOBAL_FLAGS = tuple(argument.names[0] for argument in _GLOBAL)


class Command:
    def __init__(
        self, name: str, run: Run, arguments: Sequence[Argument], example: str, takes_command: bool
    ) -> None:
        self.name = name
        self.run = run
        self.arguments = (*arguments, *_GLOBAL)
        self.example = example
        self.takes_command = takes_command
        self.flags = {name: a for a in self.arguments if not a.is_positional for name in a.names}
        self.positionals = [a for a in self.arguments if a.is_positional]
        self.description = "\n".join(line.strip() for line in (run.__doc__ or "").splitlines())
        self.summary = self.description.partition("\n")[0]

    def parse(self, argv: Sequence[str]) -> Args:
        return self.parse_if_plain(argv) or self.parser().parse(argv)

    def parse_if_plain(self, argv: Sequence[str]) -> Args | None:
        """A shortcut past argparse, which would add a third to the time of a command.

        It takes only a correct line that gives each argument at most once, with one value that
        does not start with a dash. A property test holds its result equal to argparse's.
        """
        given: dict[str, object] = {}
        words, positionals = iter(argv), iter(self.positionals)
        for word in words:
            argument = self.flags.get(word) if word.startswith("-") else next(positionals, None)
            if argument is None or argument.is_list or argument.dest in given:
                return None
            if argument.is_switch:
                given[argument.dest] = True
                continue
            text = word if argument.is_positional else next(words, "-")
            if text.startswith("-") or (argument.choices and text not in argument.choices):
                return None
            try:
                given[argument.dest] = argument.convert(text)
            except MootError:
                return None
        if any(a.is_required and a.dest not in given for a in self.arguments):
            return None
        return self.args_with(given)

    def args_with(self, given: dict[str, object]) -> Args:
        return Args(command=[], **{a.dest: a.default for a in self.arguments} | given)

    def parser(self) -> "FullParser":
        from .full_parser import FullParser

        return FullParser(
            self.name, self.arguments, self.description, self.example, self.takes_command
        )


def command(
    name: str, *arguments: Argument, example: str, takes_command: bool = False
) -> Callable[[Run], Run]:
    """Declares a command. The function's docstring is its help."""

    def declare(run: Run) -> Run:
        COMMANDS[name] = Command(name, run, arguments, example, takes_command)
        return run

    return declare


def split_global_flags(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """Takes the flags that may stand before a command's name off the front."""
    index = 0
    while index < len(argv) and argv[index].partition("=")[0] in GLOBAL_FLAGS:
        index += 2 if argv[index] in ("--as", "--project") else 1
    return list(argv[:index]), list(argv[index:])
