"""The entry point."""

import sys


def main() -> None:
    argv = sys.argv[1:]
    if argv[:1] == ["hook"] and not {"-h", "--help"} & {*argv}:
        # It runs after every tool call of an agent, so it skips even the argument parser.
        from .agents import hook

        hook.main(argv[1:])
    from .dispatch import run

    sys.exit(run(argv))
