"""Reads a command that starts an agent CLI in a terminal with flags of the user's own."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from attrs import evolve

from .profiles import BUILT_IN, Profile, program_of


class _Grammar(NamedTuple):
    """Each member is a list of words. A flag that is in none of them takes one value."""

    switches: str  # These take no value.
    lists: str  # These take every word up to the next flag.
    openers: str  # These give the first prompt or choose the conversation.
    other_uses: str  # With one of these flags or subcommands, there is no conversation to host.


_GRAMMARS = {
    "claude": _Grammar(
        switches="""--allow-account-switch --allow-dangerously-skip-permissions --ax-screen-reader
            --bare --brief --chrome -c --continue --dangerously-skip-permissions --fork-session
            --disable-slash-commands --exclude-dynamic-system-prompt-sections --ide --no-chrome
            --restricted --safe-mode --strict-mcp-config --tmux --verbose""",
        lists="""--add-dir --allowedTools --allowed-tools --betas --disallowedTools
            --disallowed-tools --file --mcp-config --tools""",
        openers="-c --continue -r --resume --fork-session --from-pr --session-id --teleport",
        other_uses="""-p --print -h --help -v --version --bg --background --cloud --desktop agents
            accept-program attach auth auto-mode doctor gateway import install kill logs mcp plugin
            plugins purge respawn rm setup-token stop ultrareview update upgrade""",
    ),
    "codex": _Grammar(
        switches="""--all --approve-for-me --dangerously-bypass-approvals-and-sandbox --yolo --last
            --dangerously-bypass-hook-trust --full-auto --include-non-interactive --no-alt-screen
            --no-daemon --oss --search --strict-config --worktree""",
        lists="-i --image",
        openers="-i --image --last --all --include-non-interactive",
        other_uses="""-h --help -V --version --cloud --remote agents app-server archive completion
            debug delete doctor e exec exec-server features help login logout mcp plugin queue
            remote-control review sandbox unarchive update""",
    ),
    "gemini": _Grammar(
        switches="""--accept-raw-output-risk -d --debug --raw-output -s --sandbox --screen-reader
            --skip-trust -y --yolo""",
        lists="",
        openers="-i --prompt-interactive -r --resume --session-file --session-id",
        other_uses="""-p --prompt -h --help -v --version --acp --experimental-acp --delete-session
            -l --list-extensions --list-models --list-sessions extension extensions gemma hook
            hooks mcp models skill skills""",
    ),
}
_CODEX_SETTINGS = ("-c", "--config", "--enable", "--disable")


class Argument(NamedTuple):
    """A flag with its values, or else a plain word, whose `flag` is empty."""

    flag: str
    value: str
    words: tuple[str, ...]


class CommandLine(NamedTuple):
    agent: str
    program: str
    arguments: list[Argument]

    def values_of(self, *flags: str) -> list[str]:
        return [argument.value for argument in self.arguments if argument.flag in flags]

    @property
    def lasting(self) -> list[Argument]:
        """The arguments that hold for every run, and not only for the first."""
        openers = ["", *_GRAMMARS[self.agent].openers.split()]
        return [argument for argument in self.arguments if argument.flag not in openers]

    @property
    def profile(self) -> Profile:
        """The agent's built-in profile, with these arguments."""
        built_in = BUILT_IN[self.agent]
        resuming = built_in.interactive_resume[len(built_in.interactive) :]
        # Codex forgets the settings before a subcommand, moot's too, if any follow it.
        early = _CODEX_SETTINGS if self.agent == "codex" else ()
        ordered = sorted(self.arguments, key=lambda argument: argument.flag not in early)
        first = (self.program, *self._flags_of_moots(), *_words_of(ordered))
        resume = (*first, *resuming) if self.lasting == self.arguments else ()
        return evolve(built_in, interactive=first, interactive_resume=resume)

    def _flags_of_moots(self) -> list[str]:
        if self.agent == "claude" and self.values_of("--settings"):  # It reads only one of those.
            return ["{plugin:claude}"]
        flags = [flag for flag in BUILT_IN[self.agent].interactive[1:] if not self.values_of(flag)]
        if self.agent == "gemini" and self.values_of("-e", "--extensions"):
            flags.append("--extensions=moot-runs")
        return flags


def read_command_line(command: Sequence[str]) -> CommandLine | None:
    """None for any other program or use, and for a command that places moot's hooks itself."""
    agent = program_of("", command)
    if agent not in _GRAMMARS or f"{{hooks:{agent}}}" in command:
        return None
    grammar = _GRAMMARS[agent]
    arguments = list(_arguments_in(command[1:], grammar))
    subcommand = next((a.words[0] for a in arguments if not a.flag), "")
    if {subcommand, *(a.flag for a in arguments)} & {*grammar.other_uses.split()}:
        return None
    return CommandLine(agent, command[0], arguments)


def for_later_runs(command: tuple[str, ...]) -> tuple[str, ...]:
    """The command without its first prompt and its choice of a conversation."""
    line = read_command_line(command)
    return (line.program, *_words_of(line.lasting)) if line else command


def _words_of(arguments: Sequence[Argument]) -> list[str]:
    return [word for argument in arguments for word in argument.words]


def _arguments_in(words: Sequence[str], grammar: _Grammar) -> Iterator[Argument]:
    rest = list(words)
    while rest:
        word = rest.pop(0)
        if word == "--":
            yield Argument("", "", (word, *rest))
            return
        if not word.startswith("-"):
            yield Argument("", word, (word,))
        elif word.startswith("--") and "=" in word:
            flag, _, value = word.partition("=")
            yield Argument(flag, value, (word,))
        elif not word.startswith("--") and len(word) > 2:
            yield Argument(word[:2], word[2:].removeprefix("="), (word,))
        else:
            values = _take_values(word, rest, grammar)
            yield Argument(word, " ".join(values), (word, *values))


def _take_values(flag: str, rest: list[str], grammar: _Grammar) -> list[str]:
    if flag in grammar.switches.split():
        return []
    most = len(rest) if flag in grammar.lists.split() else 1
    values: list[str] = []
    # A value may begin with a dash, as a list in a prompt does, but a flag holds no space.
    while rest and len(values) < most and not _is_a_flag(rest[0]):
        values.append(rest.pop(0))
    return values


def _is_a_flag(word: str) -> bool:
    return word.startswith("-") and " " not in word.partition("=")[0]
