"""What may come next on a command line. Each shell's script only asks here."""

from collections.abc import Sequence
from contextlib import closing

from ...gateway.client.blocking import BlockingClient
from ...gateway.client.endpoint import Endpoint
from ...storage.addresses import INBOX, OPERATOR
from ...storage.errors import MootError
from ..parser.arguments import Argument
from ..parser.command import GLOBAL_FLAGS, Command, split_global_flags
from .catalogue import all_commands, find_command

Candidates = dict[str, str]  # each with what it is

_SESSION_ARGUMENTS = {"session", "target", "--as", "--parent", "--from"}
_TOPIC_ARGUMENTS = {"prefix", "--topic", "--reply-to"}


def wants_a_path(before: Sequence[str]) -> bool:
    command, _, rest = find_command(split_global_flags(before)[1])
    if command is None:
        return False
    argument = _next_argument(command, rest)
    return "--" in rest or (argument is not None and argument.name in ("file", "cwd"))


def candidates(before: Sequence[str], word: str, endpoint: Endpoint) -> Candidates:
    """`before` has the words between `moot` and the one being typed."""
    found = _all_candidates(before, word, endpoint)
    return {name: about for name, about in found.items() if name.startswith(word)}


def _all_candidates(before: Sequence[str], word: str, endpoint: Endpoint) -> Candidates:
    if before and before[-1] == "--project":
        return _names(endpoint, "project.list", "projects", "root")
    if before and before[-1] == "--as":
        return _sessions(endpoint)
    command, words, rest = find_command(split_global_flags(before)[1])
    if command is None and word.startswith("-"):
        return dict.fromkeys(("--help", *GLOBAL_FLAGS, *([] if words else ["--version"])), "")
    if command is None:
        return {} if rest else _next_words(words)
    if word.startswith("-"):
        return {"--help": "show its help"} | {
            flag.names[-1]: flag.help for flag in command.flags.values() if flag.help
        }
    argument = _next_argument(command, rest)
    values = _values(command, argument, endpoint) if argument else {}
    return values if rest else _next_words(words) | values


def _next_words(words: Sequence[str]) -> Candidates:
    prefix = "".join(f"{word} " for word in words)
    commands = all_commands()
    following = {
        name.removeprefix(prefix).split()[0] for name in commands if name.startswith(prefix)
    }
    return {
        word: commands[prefix + word].summary if prefix + word in commands else ""
        for word in sorted(following)
    }


def _next_argument(command: Command, given: Sequence[str]) -> Argument | None:
    """The flag that awaits its value, or else the first positional argument that has none."""
    with_value = {name: flag for name, flag in command.flags.items() if not flag.is_switch}
    if given and given[-1] in with_value:
        return with_value[given[-1]]
    taken = sum(
        not word.startswith("-") and previous not in with_value
        for previous, word in zip(["", *given], given, strict=False)
    )
    return command.positionals[taken] if taken < len(command.positionals) else None


def _values(command: Command, argument: Argument, endpoint: Endpoint) -> Candidates:
    name = argument.names[-1]
    if argument.choices:
        return dict.fromkeys(argument.choices, "")
    if name in _SESSION_ARGUMENTS:
        return _sessions(endpoint) | ({OPERATOR: ""} if name == "target" else {})
    if command.name == "room create":
        return {}
    if name in _TOPIC_ARGUMENTS:
        topics = _names(endpoint, "msg.topics", "streams", "latest_sender")
        return {topic: "" for topic in topics if not topic.startswith(INBOX)}
    if name == "name" and command.name.startswith("room "):
        return _names(endpoint, "room.list", "rooms", "topic")
    return {}


def _sessions(endpoint: Endpoint) -> Candidates:
    return _names(endpoint, "session.list", "sessions", "state")


def _names(endpoint: Endpoint, method: str, listing: str, about: str) -> Candidates:
    """The Tab key starts no daemon, and reports no error."""
    try:
        with closing(BlockingClient(endpoint, patience=0)) as link:
            return {item["name"]: item[about] for item in link.call(method, {})[listing]}
    except MootError:
        return {}
