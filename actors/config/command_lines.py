"""Reads a command that starts an agent CLI in a terminal with flags of the user's own."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from attrs import evolve

from ..adapters import agents_with_hooks, full_adapter
from ..adapters.base.adapter import Adapter, Grammar
from .profiles import BUILT_IN, Profile, program_of


class Argument(NamedTuple):
    """A flag with its values, or else a plain word, whose `flag` is empty."""

    flag: str
    value: str
    words: tuple[str, ...]


class CommandLine(NamedTuple):
    """A parsed command. `agent` is the name of the adapter for `program`."""

    agent: str
    program: str
    arguments: list[Argument]

    @property
    def adapter(self) -> Adapter:
        return full_adapter(self.agent)

    @property
    def lasting(self) -> list[Argument]:
        """The arguments that apply to every run, and not only to the first."""
        openers = ["", *self.adapter.grammar.openers.split()]
        return [argument for argument in self.arguments if argument.flag not in openers]

    @property
    def profile(self) -> Profile:
        """The agent's built-in profile, with these arguments."""
        built_in = BUILT_IN[self.agent]
        resuming = built_in.interactive_resume[len(built_in.interactive) :]
        leading = self.adapter.grammar.leading.split()
        ordered = sorted(self.arguments, key=lambda argument: argument.flag not in leading)
        added = self.adapter.flags_beside({argument.flag for argument in self.arguments})
        first = (self.program, *added, *_words_of(ordered))
        resume = (*first, *resuming) if resuming and self.lasting == self.arguments else ()
        return evolve(built_in, interactive=first, interactive_resume=resume)


def read_command_line(command: Sequence[str]) -> CommandLine | None:
    """Parse a command that starts a conversation with an agent CLI that has hooks.

    Return None for any other program or use, and for a command that places moot's hooks itself.
    """
    agent = program_of("", command)
    if agent not in agents_with_hooks() or f"{{hooks:{agent}}}" in command:
        return None
    grammar = full_adapter(agent).grammar
    arguments = list(_parse_arguments(command[1:], grammar))
    subcommand = next((a.words[0] for a in arguments if not a.flag), "")
    if {subcommand, *(a.flag for a in arguments)} & {*grammar.other_uses.split()}:
        return None
    return CommandLine(agent, command[0], arguments)


def for_later_runs(command: tuple[str, ...]) -> tuple[str, ...]:
    """Return the command without its first prompt and its choice of a conversation."""
    line = read_command_line(command)
    return (line.program, *_words_of(line.lasting)) if line else command


def agent_without_approvals(words: Sequence[str], own_command: Sequence[str]) -> str:
    """Return the title of a session's agent if it has hooks, but none for permission prompts.

    `words` is the command that the session would run, and `own_command` any that the user gave.
    """
    line = read_command_line(own_command)
    for adapter in map(full_adapter, agents_with_hooks()):
        is_run = adapter.hook_words[0] in words or (line and line.agent == adapter.name)
        if is_run and not adapter.approval_event:
            return adapter.title
    return ""


def _words_of(arguments: Sequence[Argument]) -> list[str]:
    return [word for argument in arguments for word in argument.words]


def _parse_arguments(words: Sequence[str], grammar: Grammar) -> Iterator[Argument]:
    """Group words into flags with their values, positional words, and the rest after `--`."""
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


def _take_values(flag: str, rest: list[str], grammar: Grammar) -> list[str]:
    """Remove a flag's values from the front of `rest`, and return them."""
    if flag in grammar.switches.split():
        return []
    most = len(rest) if flag in grammar.lists.split() else 1
    values: list[str] = []
    while rest and len(values) < most:
        # A value may begin with a dash, as a list in a prompt does, but a flag has no space.
        if rest[0].startswith("-") and " " not in rest[0].partition("=")[0]:
            break
        values.append(rest.pop(0))
    return values
