"""Shell completion: a script for each shell, and the candidates that the scripts ask for."""

from collections.abc import Sequence
from contextlib import closing

from ...actors.base.text import one_line
from ...gateway.client.blocking import BlockingClient
from ...gateway.client.endpoint import Endpoint
from ...storage.addresses import INBOX, OPERATOR
from ...storage.errors import MootError
from ..parser.arguments import Argument, arg
from ..parser.command import GLOBAL_FLAGS, Command, command, split_global_flags
from ..parser.context import Args, Cli
from .catalogue import all_commands, find_command

# Each script passes the line so far as --word flags. It gets a candidate, a tab and a description
# to a line, or else this exit code, which says to complete a path.
_PATHS = 9
_SCRIPTS = {
    "bash": rf"""_moot() {{
    local word found asked=()
    for word in "${{COMP_WORDS[@]:1:COMP_CWORD}}"; do
        [[ $word == = ]] || asked+=("--word=${{word//\\/}}")
    done
    [[ $word == = ]] && asked+=(--word=)
    found=$(command moot completion bash "${{asked[@]}}" 2>/dev/null)
    (($? == {_PATHS})) && compopt -o default 2>/dev/null
    COMPREPLY=()
    while IFS=$'\t' read -r word _; do
        [[ $word ]] && COMPREPLY+=("$(printf %q "$word")")
    done <<<"$found"
    return 0
}}
complete -F _moot moot""",
    "zsh": rf"""#compdef moot
_moot() {{
    local found
    local -a asked=("${{(@Q)words[2,CURRENT]}}") described
    found=$(command moot completion zsh "${{(@)asked/#/--word=}}" 2>/dev/null)
    (($? == {_PATHS})) && {{ _files; return }}
    found=${{${{found//\\/\\\\}}//:/\\:}}
    described=(${{${{${{(f)found}}%$'\t'}}/$'\t'/:}})
    _describe moot described
}}
if [[ $funcstack[1] == _moot ]]; then _moot; else compdef _moot moot; fi""",
    "fish": rf"""function __moot_complete
    set -l words (commandline -opc) "$(commandline -ct | string unescape)"
    command moot completion fish --word=$words[2..] 2>/dev/null
    test $status = {_PATHS}; and __fish_complete_path (commandline -ct)
end
complete -c moot -f -a '(__moot_complete)'""",
}
Candidates = dict[str, str]  # Each completion with its description.
_SESSION_ARGUMENTS = {"session", "target", "--as", "--parent", "--from"}
_TOPIC_ARGUMENTS = {"prefix", "--topic", "--reply-to"}


@command(
    "completion",
    arg("shell", choices=tuple(_SCRIPTS), help="%(choices)s"),
    arg("--word", repeatable=True),
    example='eval "$(moot completion bash)"',
)
def completion(cli: Cli, args: Args) -> int | None:
    """Print a script that completes commands, flags, sessions, topics and rooms."""
    if not args.word:
        cli.out.text(_SCRIPTS[args.shell])
        return None
    *before, word = args.word
    flag, equals, value = word.partition("=")
    prefix = ""
    if word.startswith("--") and equals:
        before, word, prefix = [*before, flag], value, f"{flag}="
    if not word.startswith("-") and _wants_a_path(before):
        return _PATHS
    for name, about in candidates(before, word, cli.endpoint).items():
        cli.out.text(f"{prefix}{name}\t{one_line(about, 80)}")
    return None


def _wants_a_path(before: Sequence[str]) -> bool:
    """Return whether the word that follows `before` should be completed as a path."""
    command, _, rest = find_command(split_global_flags(before)[1])
    if command is None:
        return False
    argument = _next_argument(command, rest)
    return "--" in rest or (argument is not None and argument.name in ("file", "cwd"))


def candidates(before: Sequence[str], word: str, endpoint: Endpoint) -> Candidates:
    """Return the completions of `word`. `before` has the words between `moot` and `word`."""
    found = _all_candidates(before, word, endpoint)
    return {name: about for name, about in found.items() if name.startswith(word)}


def _all_candidates(before: Sequence[str], word: str, endpoint: Endpoint) -> Candidates:
    """Return the possible completions of `word`, not yet filtered by its prefix."""
    if before and before[-1] == "--project":
        return _fetch_names(endpoint, "project.list", "projects", "root")
    if before and before[-1] == "--as":
        return _fetch_sessions(endpoint)
    command, words, rest = find_command(split_global_flags(before)[1])
    if command is None and word.startswith("-"):
        return dict.fromkeys(("--help", *GLOBAL_FLAGS, *([] if words else ["--version"])), "")
    if command is None:
        return {} if rest else _complete_command_name(words)
    if word.startswith("-"):
        flags = {flag.names[-1]: flag.help for flag in command.flags.values() if flag.help}
        return {"--help": "show its help"} | flags
    argument = _next_argument(command, rest)
    values = _complete_value(command, argument, endpoint) if argument else {}
    return values if rest else _complete_command_name(words) | values


def _complete_command_name(words: Sequence[str]) -> Candidates:
    prefix = "".join(f"{word} " for word in words)
    group = {n.removeprefix(prefix): c for n, c in all_commands().items() if n.startswith(prefix)}
    following = sorted({name.split()[0] for name in group})
    return {word: group[word].summary if word in group else "" for word in following}


def _next_argument(command: Command, given: Sequence[str]) -> Argument | None:
    """Return the flag that awaits its value, or else the first positional that has none."""
    with_value = {name: flag for name, flag in command.flags.items() if not flag.is_switch}
    if given and given[-1] in with_value:
        return with_value[given[-1]]
    taken = sum(
        not word.startswith("-") and previous not in with_value
        for previous, word in zip(["", *given], given, strict=False)
    )
    return command.positionals[taken] if taken < len(command.positionals) else None


def _complete_value(command: Command, argument: Argument, endpoint: Endpoint) -> Candidates:
    name = argument.names[-1]
    if argument.choices:
        return dict.fromkeys(argument.choices, "")
    if name in _SESSION_ARGUMENTS:
        return _fetch_sessions(endpoint) | ({OPERATOR: ""} if name == "target" else {})
    if command.name == "room create":
        return {}
    if name in _TOPIC_ARGUMENTS:
        topics = _fetch_names(endpoint, "msg.topics", "streams", "latest_sender")
        return {topic: "" for topic in topics if not topic.startswith(INBOX)}
    if name == "name" and command.name.startswith("room "):
        return _fetch_names(endpoint, "room.list", "rooms", "topic")
    return {}


def _fetch_sessions(endpoint: Endpoint) -> Candidates:
    return _fetch_names(endpoint, "session.list", "sessions", "state")


def _fetch_names(endpoint: Endpoint, method: str, listing: str, about: str) -> Candidates:
    """Return the names that a method lists. Completion starts no daemon and shows no error."""
    try:
        with closing(BlockingClient(endpoint, reconnect_timeout=0)) as client:
            return {item["name"]: item[about] for item in client.call(method, {})[listing]}
    except MootError:
        return {}
