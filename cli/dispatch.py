"""Finds the command, runs it, and turns its errors into exit codes."""

from collections.abc import Sequence

from ..actors.base.version import VERSION
from ..gateway.client.variables import in_agent_mode
from ..storage.errors import MootError
from .commands.catalogue import find_command, format_group_help
from .output.exits import ExitCode, exit_code_for, system_error
from .output.printer import Output, OutputIsGone
from .parser.arguments import usage_error
from .parser.command import split_global_flags
from .parser.context import Cli
from .parser.parsing import HelpRequested


def run(argv: Sequence[str]) -> int:
    """Run one command line, print any error, and return the exit code."""
    out = Output()
    # Errors in the arguments need an output form before the arguments have been parsed.
    out.choose_format(json="--json" in argv, brief="--brief" in argv, agent_mode=in_agent_mode())
    try:
        return _run(argv, out)
    except MootError as error:
        out.error(error)
        return exit_code_for(error)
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
    """Run the command that `argv` names, or print the help or the version."""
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
        out.choose_format(json=args.json, brief=args.brief, agent_mode=in_agent_mode())
        cli = Cli(args, out)
        try:
            return command.run(cli, args) or ExitCode.DONE
        except OutputIsGone as gone:
            if cli.last_call_wrote:  # A script would repeat a write that looked refused.
                why = f"It was done, but its output could not be written: {gone.__cause__}."
                raise MootError("output-lost", why) from None
            raise
        except MootError as error:
            if error.code == "sandboxed":
                from .hooks.shell_identity import explain_sandbox

                name, takes_a_file = f"moot {command.name}", "--file" in command.flags
                raise explain_sandbox(error, name, takes_a_file=takes_a_file) from None
            raise _explain_version_mismatch(cli, error) from None
        finally:
            cli.close()
            out.finish()
    if arguments[:1] == ["--version"]:
        out.text(f"moot {VERSION}")
    elif arguments[:1] in (["-h"], ["--help"]) or not (words or arguments):
        out.text(format_group_help(words))
    else:
        group = " ".join(["moot", *words])
        problem = f"{arguments[0]!r} is not a command" if arguments else "A command is missing"
        raise usage_error(f"{problem}. See `{group} --help`.")
    out.finish()
    return ExitCode.DONE


def _explain_version_mismatch(cli: Cli, error: MootError) -> MootError:
    """Return `other-version` if a daemon of another version may have misunderstood the command."""
    if error.code not in ("invalid", "unknown-method") or cli.daemon_version in (None, VERSION):
        return error
    daemon = f"moot {cli.daemon_version}" if cli.daemon_version else "an older moot"
    advice = f"The daemon is {daemon}, and this command {VERSION}. Run `moot daemon restart`."
    return MootError("other-version", f"{error.message} {advice}")
