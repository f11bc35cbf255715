"""Finds the command, runs it, and turns its errors into exit codes."""

import os
from collections.abc import Sequence
from contextlib import suppress

from ..actors.base.version import VERSION
from ..storage.errors import MootError
from .commands.catalogue import find_command, group_help
from .output.exits import ExitCode, exit_for, system_error
from .output.printer import Output, OutputIsGone
from .parser.arguments import usage_error
from .parser.command import split_global_flags
from .parser.context import Cli
from .parser.parsing import HelpRequested
from .runs.environment import in_agent_mode


def run(argv: Sequence[str]) -> int:
    out = Output(json=False)
    # This first guess is for errors in the arguments.
    out.choose_form(json="--json" in argv, brief="--brief" in argv, agent_mode=in_agent_mode())
    try:
        return _run(argv, out)
    except MootError as error:
        out.error(error)
        return exit_for(error)
    except OutputIsGone as gone:
        if not isinstance(gone.__cause__, BrokenPipeError):
            out.error(MootError("output-failed", f"Cannot write the output: {gone.__cause__}."))
        return ExitCode.REFUSED
    except (OSError, ImportError) as error:
        out.error(system_error(error))
        return ExitCode.REFUSED
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED


def _run(argv: Sequence[str], out: Output) -> int:
    flags, rest = split_global_flags(argv)
    if rest[:1] == ["help"]:
        rest = [*rest[1:], "--help"]
    command, words, arguments = find_command(rest)
    if command:
        try:
            args = command.parse([*flags, *arguments])
        except HelpRequested:
            from .parser.help import format_help

            out.text(format_help(command))
            return ExitCode.DONE
        out.choose_form(json=args.json, brief=args.brief, agent_mode=in_agent_mode())
        cli = Cli(args, out)
        try:
            return command.run(cli) or ExitCode.DONE
        except OutputIsGone as gone:
            if cli.last_call_wrote:  # it must not look refused, or a script would repeat it
                why = f"It was done, but its output could not be written: {gone.__cause__}."
                raise MootError("output-lost", why) from None
            raise
        except MootError as error:
            if error.code == "sandboxed" and "CODEX_THREAD_ID" in os.environ:
                from .agents.sandbox import refusal_by_codex

                name, takes_a_file = f"moot {command.name}", "--file" in command.flags
                raise refusal_by_codex(name, takes_a_file=takes_a_file) from None
            raise _blaming_an_older_daemon(cli, error) from None
        finally:
            cli.close()
            out.finish()
    if arguments[:1] == ["--version"]:
        out.text(f"moot {VERSION}")
    elif arguments[:1] in (["-h"], ["--help"]) or not (words or arguments):
        out.text(group_help(words))
    else:
        group = " ".join(["moot", *words])
        problem = f"{arguments[0]!r} is not a command" if arguments else "A command is missing"
        raise usage_error(f"{problem}. See `{group} --help`.")
    out.finish()
    return ExitCode.DONE


def _blaming_an_older_daemon(cli: Cli, error: MootError) -> MootError:
    """After an upgrade, the daemon that still runs may not know what a command sends."""
    is_unknown = error.code == "invalid" and "Unknown key" in error.message
    if is_unknown or error.code == "unknown-method":
        with suppress(MootError):
            if (version := cli.call("daemon.status")["version"]) != VERSION:
                differ = f"The daemon is moot {version}, and this command {VERSION}."
                return MootError("other-version", f"{differ} Run `moot daemon restart`.")
    return error
