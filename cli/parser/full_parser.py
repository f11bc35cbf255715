"""A command's argparse parser. It takes every form of a command line, and words help and errors."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from ...storage.errors import MootError
from .arguments import Args, Argument, usage_error

_SHIELD = "\0"  # no real argument has one, so it can mark the words after `--` as not flags


class FullParser(argparse.ArgumentParser):
    def __init__(
        self,
        name: str,
        arguments: Sequence[Argument],
        description: str,
        example: str,
        takes_command: bool,
    ) -> None:
        super().__init__(
            f"moot {name}",
            usage=_usage(name, arguments, takes_command),
            description=description,
            epilog=f"example:\n  {example}",
            formatter_class=_Formatter,
            allow_abbrev=False,
        )
        self._takes_command = takes_command
        self.register("action", None, _StoreOnce)
        for argument in arguments:
            self.add_argument(*argument.names, **_options_of(argument))

    def parse(self, argv: Sequence[str]) -> Args:
        end = argv.index("--") if "--" in argv else len(argv)
        before, after = list(argv[:end]), list(argv[end + 1 :])
        if not self._takes_command:
            before, after = before + [_SHIELD + word for word in after], []
        return Args(**vars(self.parse_intermixed_args(before)), command=after)

    def error(self, message: str) -> NoReturn:
        message = message.replace(_SHIELD, "").rstrip(".")
        stop = "" if message.endswith("?") else "."
        raise usage_error(f"{message[0].upper()}{message[1:]}{stop} See `{self.prog} --help`.")


class _StoreOnce(argparse.Action):
    """argparse would keep the last of two values, and drop the first without a word."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None
    ) -> None:
        if option_string and getattr(namespace, self.dest) not in (self.default, values):
            raise argparse.ArgumentError(self, "It can be given only once here.")
        setattr(namespace, self.dest, values)


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=28, width=96)  # asking for the width is slow


def _usage(name: str, arguments: Sequence[Argument], takes_command: bool) -> str:
    shapes = {None: "{}", "?": "[{}]", "*": "[{}...]", "+": "{}..."}
    words = [shapes[a.nargs].format(a.name.upper()) for a in arguments if a.is_positional]
    return " ".join([f"moot {name}", *words, "[options]"]) + " [-- COMMAND...]" * takes_command


def _options_of(argument: Argument) -> dict[str, Any]:
    options = argument.options | {"help": argument.help or argparse.SUPPRESS}
    if argument.is_positional:
        options = {"metavar": argument.name.upper()} | options
    return options if argument.is_switch else options | {"type": _converter_of(argument)}


def _converter_of(argument: Argument) -> Callable[[str], object]:
    def convert(word: str) -> object:
        try:
            return argument.convert(word.removeprefix(_SHIELD))
        except MootError as error:
            raise argparse.ArgumentTypeError(error.message) from None

    return convert
