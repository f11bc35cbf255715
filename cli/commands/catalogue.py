"""The index from a command's first word to its modules, so that only those get imported."""

from collections.abc import Sequence

from ..parser.command import COMMANDS, Command, split_global_flags

# Each first word has its modules, the most used first. A group also has a line for the help.
_FIRST_WORDS: dict[str, tuple[tuple[str, ...], str]] = {
    "run": (("terminals",), ""),
    "attach": (("terminals",), ""),
    "msg": (("sending", "reading", "requests", "history", "jail"), "Topics, inboxes and requests."),
    "page": (("pages",), ""),
    "request": (("requests",), ""),
    "approvals": (("approvals",), ""),
    "approve": (("approvals",), ""),
    "deny": (("approvals",), ""),
    "interrupt": (("sending",), ""),
    "queue": (
        ("queues", "queue_reports", "queue_creation"),
        "Tasks that wait their turn, each for one holder.",
    ),
    "room": (("rooms",), "Rooms and their shared context."),
    "rooms": (("rooms",), ""),
    "session": (("sessions",), "Make, watch and control sessions."),
    "project": (("projects",), "Give a repository its own sessions, topics and rooms."),
    "host": (("hosts",), ""),
    "hosts": (("hosts",), ""),
    "status": (("status",), ""),
    "alerts": (("status",), "Have what needs you sent to your phone or chat."),
    "browse": (("browsing",), ""),
    "web": (("browsing",), ""),
    "token": (("tokens",), "Let a program or a colleague in, with only the rights of a role."),
    "hooks": (("agents",), "Put moot's hooks into an agent CLI's settings, or take them out."),
    "hook": (("agents",), ""),
    "primer": (("agents",), ""),
    "mcp": (("agents",), ""),
    "doctor": (("status",), ""),
    "prune": (("status",), ""),
    "backup": (("database",), ""),
    "restore": (("database",), ""),
    "export": (("database",), ""),
    "storage": (("database",), "Move the fleet between SQLite and PostgreSQL."),
    "completion": (("completion",), ""),
    "daemon": (("daemon",), "Control the daemon. It starts by itself when needed."),
    "config": (("daemon",), "Settings."),
}
_ALIASES = {"message": "msg"}
_LONGEST_NAME = 3


def find_command(argv: Sequence[str]) -> tuple[Command | None, list[str], list[str]]:
    """Return the command that starts `argv`, the words that name it or its group, and the rest."""
    words: list[str] = []
    flags: list[str] = []
    rest = list(argv)
    while rest and len(words) < _LONGEST_NAME:
        longer = [*words, rest[0] if words else _ALIASES.get(rest[0], rest[0])]
        if not _is_command_prefix(longer):
            break
        more_flags, rest = split_global_flags(rest[1:])
        words, flags = longer, flags + more_flags
    command = COMMANDS.get(" ".join(words))
    return command, words, flags + rest if command else rest


def all_commands() -> dict[str, Command]:
    """Import every module of commands, and return the commands by name."""
    for modules, _ in _FIRST_WORDS.values():
        for module in modules:
            _load(module)
    return COMMANDS


def format_group_help(words: Sequence[str]) -> str:
    """Return the help for a group such as `room context`, or for `moot` itself if no words."""
    prefix = "".join(f"{word} " for word in words)
    members = {name: c for name, c in all_commands().items() if name.startswith(prefix)}
    if words:
        rows = {name.removeprefix(prefix): command.summary for name, command in members.items()}
        example = next(iter(members.values())).example
    else:
        rows = {
            word: about or members[word].summary
            for word, (_, about) in _FIRST_WORDS.items()
            if about or word in members
        }
        example = 'moot session new reviewer && moot msg send reviewer "Please look at #41"'
    width = max(map(len, rows))
    return "\n".join(
        [
            f"usage: moot [--json] [--brief] [--as NAME] [--project P] {prefix}COMMAND ...\n",
            *([] if words else ["Durable messaging for fleets of AI agents.\n"]),
            "commands:",
            *(f"  {name:{width}}  {summary}" for name, summary in rows.items()),
            f"\nEach command has its own --help.\n\nexample:\n  {example}",
        ]
    )


def _is_command_prefix(words: Sequence[str]) -> bool:
    """Return whether some command's name starts with these words, importing modules as needed."""
    name = " ".join(words)
    if " ".join(words[:-1]) in COMMANDS:  # The module that declares it has any longer name too.
        return name in COMMANDS
    for module in _FIRST_WORDS.get(words[0], ((), ""))[0]:
        _load(module)
        if any(known == name or known.startswith(name + " ") for known in COMMANDS):
            return True
    return False


def _load(module: str) -> None:
    __import__(f"{__package__}.{module}")  # Importing `importlib` would slow the start.
