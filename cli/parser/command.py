"""The `@command` declaration.

The parser, the help, shell completion, the MCP tools, the commands that agents may run without
asking, and the tables in docs/cli.md are all derived from it.
"""

from collections.abc import Callable, Sequence

from ...actors.base.fast_imports import TYPE_CHECKING
from ...storage.errors import MootError
from .arguments import Args, Argument, arg, flag, not_empty, usage_error
from .parsing import Parser

if TYPE_CHECKING:
    from .context import Cli

Run = Callable[["Cli", Args], int | None]
ToolHints = dict[str, bool]

COMMANDS: dict[str, "Command"] = {}

# MCP's hints for `@command(tool=...)`, to be combined with `|`. A hint has to be true for any
# arguments, so a command that can mark mail read is not read-only.
DESTRUCTIVE: ToolHints = {"destructiveHint": True}  # It can stop work, or replace or remove data.
ADDITIVE: ToolHints = {"destructiveHint": False}  # It only adds data, or marks mail read.
IDEMPOTENT: ToolHints = {"idempotentHint": True}  # A second call changes nothing more.
WAKES_NOBODY: ToolHints = {"openWorldHint": False}  # It neither starts nor wakes an agent.
READ_ONLY: ToolHints = {"readOnlyHint": True} | ADDITIVE | IDEMPOTENT | WAKES_NOBODY

_AS_HELP = "act as this session (operator only)"
GLOBAL_ARGUMENTS = (
    flag("--json", help="print JSON"),
    flag("--brief", help="print short text for a model, and say what was left out"),
    arg("--as", dest="acting_as", type=not_empty, metavar="NAME", help=_AS_HELP),
    arg("--project", type=not_empty, metavar="P", help="in this project, not this folder's"),
)
GLOBAL_FLAGS = tuple(argument.names[0] for argument in GLOBAL_ARGUMENTS)


class Command:
    """A command's declaration. Calling it on a function makes that function the command's body.

    The function's docstring is the help, and its first line is the description of the MCP tool.

    - `takes_command`: the words after `--` are a program to run, and go to `args.command`.
    - `tool`: `moot mcp` offers the command as a tool, with these hints.
    """

    run: Run

    def __init__(
        self,
        name: str,
        *arguments: Argument,
        example: str,
        takes_command: bool = False,
        tool: ToolHints | None = None,
    ) -> None:
        self.name = name
        self.arguments = (*arguments, *GLOBAL_ARGUMENTS)
        self.example = example
        self.takes_command = takes_command
        self.tool = tool
        self.is_preapproved = False
        self.flags = {name: a for a in self.arguments if not a.is_positional for name in a.names}
        self.positionals = [a for a in self.arguments if a.is_positional]

    @classmethod
    def preapproved(
        cls, name: str, *arguments: Argument, example: str, tool: ToolHints | None = None
    ) -> "Command":
        """Declare a command that agents may run without asking.

        It must not choose a program to start, or control a session or the daemon.
        """
        declared = cls(name, *arguments, example=example, tool=tool)
        declared.is_preapproved = True
        return declared

    def __call__(self, run: Run) -> Run:
        self.run = run
        COMMANDS[self.name] = self
        return run

    @property
    def description(self) -> str:
        return "\n".join(line.strip() for line in (self.run.__doc__ or "").strip().splitlines())

    @property
    def summary(self) -> str:
        return self.description.partition("\n")[0]

    def parse(self, argv: Sequence[str]) -> Args:
        """Parse the words after the command's name. Raises a `usage` error, or `HelpRequested`."""
        end = argv.index("--") if "--" in argv else len(argv)
        words, after_dashes = argv[:end], argv[end + 1 :]
        try:
            given = Parser(self.arguments).parse(words, () if self.takes_command else after_dashes)
        except MootError as error:
            raise usage_error(f"{error.message} See `moot {self.name} --help`.") from None
        return self.args_with(given | {"command": list(after_dashes) if self.takes_command else []})

    def args_with(self, given: dict[str, object]) -> Args:
        """Return the given values, with the defaults of all other arguments."""
        return Args(**{"command": []} | {a.dest: a.default for a in self.arguments} | given)


command = Command


def split_global_flags(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split `argv` into the global flags at its front, and the rest."""
    index = 0
    while index < len(argv) and argv[index].partition("=")[0] in GLOBAL_FLAGS:
        index += 2 if argv[index] in ("--as", "--project") else 1
    return list(argv[:index]), list(argv[index:])
