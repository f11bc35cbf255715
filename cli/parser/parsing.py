"""The command-line parser. It replaces argparse, which would add 10 ms to a 23 ms command.

Flags and positional arguments may come in any order. A flag's value is written `--topic T`,
`--topic=T`, `-t T` or `-tT`, and short flags can be joined, as in `-awt T`. Long flags cannot be
abbreviated. A word that starts with a dash is a flag, unless it follows `--`, is a lone dash or a
negative number, or contains a space without starting like a known flag.
"""

from collections import deque
from collections.abc import Iterator, Sequence

from ...storage.errors import MootError
from .arguments import Argument, usage_error

HELP_FLAGS = ("-h", "--help")


class HelpRequested(Exception):
    """The command line has `-h` or `--help`."""


class Parser:
    """The state of parsing one command line."""

    def __init__(self, arguments: Sequence[Argument]) -> None:
        self._arguments = arguments
        self._flags = {name: a for a in arguments if not a.is_positional for name in a.names}
        self._values: dict[str, object] = {}
        self._lists: dict[str, list[object]] = {}  # The values of repeatable flags.

    def parse(self, words: Sequence[str], literals: Sequence[str]) -> dict[str, object]:
        """Return the given arguments by `dest`. `literals` follow `--`, and are never flags."""
        if any(word in HELP_FLAGS for word in words):
            raise HelpRequested
        pending = deque((word, self._is_flag(word)) for word in words)
        pending += ((word, False) for word in literals)
        positionals: list[str] = []
        while pending:
            word, is_flag = pending.popleft()
            if not is_flag:
                positionals.append(word)
                continue
            for flag, attached in self._split_flags(word):
                texts = [] if attached is None else [attached]
                if attached is None and not flag.is_switch:
                    while pending and not pending[0][1] and (flag.takes_many or not texts):
                        texts.append(pending.popleft()[0])
                self._store(flag, texts)
        self._assign_positionals(positionals)
        given = self._values | self._lists
        if missing := [a.label for a in self._arguments if a.is_required and a.dest not in given]:
            raise usage_error(f"The following arguments are required: {', '.join(missing)}.")
        return given

    def _is_flag(self, word: str) -> bool:
        """Return whether a word is a flag, known or not, and not a negative number or a phrase."""
        if not word.startswith("-") or word == "-":
            return False
        if word.partition("=")[0] in self._flags or word[:2] in self._flags:
            return True
        return " " not in word and not word[1:].replace(".", "", 1).isdecimal()

    def _split_flags(self, word: str) -> Iterator[tuple[Argument, str | None]]:
        """Yield each flag in one word, with the value that is attached to it, if any."""
        name, equals, value = word.partition("=")
        if name in self._flags:
            yield self._flags[name], value if equals else None
            return
        for end, letter in enumerate(word[1:], 2):
            flag = self._flags.get(f"-{letter}")
            if flag is None:
                raise usage_error(f"Unrecognized arguments: {word}.")
            if not flag.is_switch:
                yield flag, word[end:] or None
                return
            yield flag, None

    def _assign_positionals(self, words: list[str]) -> None:
        """Give each required argument a word, and the spare words to the first that take more."""
        positionals = [a for a in self._arguments if a.is_positional]
        spare = max(0, len(words) - sum(a.is_required for a in positionals))
        for argument in positionals:
            extra = spare if argument.takes_many else min(spare, int(argument.nargs == "?"))
            spare -= extra
            count = extra + argument.is_required
            texts, words = words[:count], words[count:]
            if texts:
                self._store(argument, texts)
        if words:
            raise usage_error(f"Unrecognized arguments: {' '.join(words)}.")

    def _store(self, argument: Argument, texts: Sequence[str]) -> None:
        """Check and convert the words that were given for an argument, and keep the value."""
        try:
            if argument.is_switch == bool(texts):
                raise usage_error("It takes no value." if texts else "It needs a value.")
            values = [_convert(argument, text) for text in texts] or [True]
            value = values if argument.takes_many else values[0]
            if argument.is_repeatable:
                self._lists.setdefault(argument.dest, []).extend(values)
            elif self._values.setdefault(argument.dest, value) != value:
                raise usage_error("It can be given only once here.")
        except MootError as error:
            raise usage_error(f"Argument {argument.label}: {error.message}") from None


def _convert(argument: Argument, text: str) -> object:
    if argument.choices and text not in argument.choices:
        raise usage_error(f"{text!r} is not one of: {', '.join(argument.choices)}.")
    return argument.convert(text)
