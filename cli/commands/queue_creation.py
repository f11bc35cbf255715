"""The commands that make a queue, change its settings, and move it to another checkout."""

import os

from ...actors.base.repositories import current_repository
from ...actors.base.text import shell_word
from ...actors.base.units import NO_BUDGET
from ..output.exits import ExitCode
from ..output.printer import Json
from ..output.queues import format_landing, format_limits
from ..output.usage import warn_of_budget
from ..parser.arguments import (
    KEY,
    arg,
    duration,
    flag,
    not_empty,
    optional,
    positive_number,
    usage_error,
)
from ..parser.command import ADDITIVE, command
from ..parser.context import Args, Cli
from .queues import QUEUE, baseline_has_failed, describe_baseline, wait_for_the_baseline
from .run_options import ACP, RUN_OPTIONS, missing_program_warning, run_params

_SETTINGS = (
    *RUN_OPTIONS,
    arg("--host", repeatable=True, metavar="NAME", help="run them there; several, with commas"),
    ACP,
    arg("--workers", type=positive_number, help="how many run at once; by default, 4"),
    arg("--attempts", type=positive_number, help="tries for a task; by default, 3"),
    arg("--run-timeout", type=duration, help="how long one try may take"),
    arg("--model", type=not_empty, metavar="M", help="the agent's model, or one for each: M1,M2"),
    arg("--check", type=not_empty, metavar="CMD", help="must exit 0 before a change lands"),
    arg(
        "--setup", type=not_empty, metavar="CMD", help="prepares a worktree, such as `npm install`"
    ),
    arg("--check-timeout", type=duration, help="for each of those; by default, 30m"),
    arg("--allow", repeatable=True, metavar="CMD", help="let workers run it; may be repeated"),
    arg("--base", type=not_empty, metavar="REF", help="where work starts; by default, this branch"),
    arg("--branch", type=not_empty, metavar="NAME", help="where it lands; by default, moot/NAME"),
    arg("--remote", type=not_empty, metavar="NAME", help="keep that branch on this git remote"),
    flag("--worktree", help="use worktrees, as --agent does in a repository"),
    flag("--no-worktree", help="let workers share this folder"),
)
_CLEARABLE = (*(each.names[0][2:] for each in _SETTINGS if each.name != "no_worktree"), "command")


@command(
    "queue create",
    arg("name", help="a unique name"),
    *_SETTINGS,
    KEY,
    example="moot queue create night --agent claude --check 'pytest -q'",
    takes_command=True,
    tool=ADDITIVE,
)
def create(cli: Cli, args: Args) -> int:
    """Make a queue. With --agent or a command, it starts a fresh worker for each task.

    In a git repository each task gets a worktree, and its change lands on the queue's branch.
    The set-up and the check are tried first. If either fails, the queue is paused and this exits 4.
    `--host A,B` spreads its workers over several hosts. With `--agent A,B`, B takes over while A
    is at its usage limit or its account fails.
    """
    own = _own_params(args)
    warning = missing_program_warning(cli)
    queue = cli.write("queue.create", **own, **run_params(cli))
    warn_of_budget(cli.out, queue)
    if warning:
        cli.out.note(warning)
    if "baseline" in queue:
        queue = wait_for_the_baseline(cli, queue)
    if args.agent and not args.no_worktree and "baseline" not in queue:
        shared = "Its workers share one folder, which is no committed part of a git repository."
        cli.out.note(shared)
    cli.out.show(queue, _format_created)
    return ExitCode.NOTICE if baseline_has_failed(queue) else ExitCode.DONE


def _own_params(args: Args) -> Json:
    """Return the method parameters for the flags that only queues have."""
    if args.worktree and args.no_worktree:
        raise usage_error("Give --worktree or --no-worktree, not both.")
    own = args.pick("name", "workers", "attempts", "run_timeout", "acp", "key", "allow", "model")
    own |= args.pick("check", "setup", "check_timeout", "base", "branch", "remote")
    own["hosts"] = args.host and [name.strip() for names in args.host for name in names.split(",")]
    own["worktree"] = False if args.no_worktree else args.worktree or None
    own["repository"] = current_repository() or None
    return own


def _format_created(queue: Json) -> str:
    name = queue["name"]
    made = f"{name} exists already" if queue.get("existed") else f"Made {name}"
    lines = [f"{made}: {format_limits(queue)}."]
    if "baseline" in queue:  # The details of an earlier baseline may be out of date.
        is_current = baseline_has_failed(queue) or not queue.get("existed")
        lines += describe_baseline(queue)[: None if is_current else 1]
    if not baseline_has_failed(queue):
        lines.append(f"Add to it with: moot queue add {shell_word(name)} TASK")
    return "\n".join(lines)


@command(
    "queue set",
    QUEUE,
    *_SETTINGS,
    arg("--clear", repeatable=True, metavar="SETTING", help="put one back to its default, by name"),
    KEY,
    example="moot queue set night --workers 8 --clear model",
    takes_command=True,
)
def set_settings(cli: Cli, args: Args) -> int:
    """Change any settings that `queue create` takes, and leave the others alone.

    A new set-up or check is tried first. If it fails, the queue is paused and this exits 4.
    """
    clear = [name.strip() for names in args.clear or () for name in names.split(",")]
    if unknown := [name for name in clear if name not in _CLEARABLE]:
        raise usage_error(f"--clear: {unknown[0][:40]!r} is none of: {', '.join(_CLEARABLE)}.")
    clear += ["budget"] * (args.budget == NO_BUDGET) + ["run-timeout"] * (args.run_timeout == 0)
    if empty := [name for name in ("agent", "title", "cwd") if getattr(args, name) == ""]:
        raise usage_error(f"--{empty[0]}: It is empty. To remove it, give --clear {empty[0]}.")
    before = cli.call("queue.show", name=args.name, limit=1)["queue"]
    is_on_hosts = bool(args.host or ("hosts" in before and "host" not in clear))
    params = _own_params(args) | run_params(cli, is_on_a_host=is_on_hosts)
    params["clear"] = ["hosts" if name == "host" else name.replace("-", "_") for name in clear]
    params["folder"], params["cwd"] = params["cwd"], args.cwd and params["cwd"]
    if before["workers"] and "hosts" not in before:  # its workers keep their environment
        params |= {"environment": None, "path": None}
    warning = "" if is_on_hosts else missing_program_warning(cli)
    queue = cli.write("queue.set", **params)
    warn_of_budget(cli.out, queue)
    if warning:
        cli.out.note(warning)
    is_tried = queue.get("baseline", {}).get("state") == "opening"
    if is_tried:
        queue = wait_for_the_baseline(cli, queue)
    lines = [f"Changed {queue['name']}: {format_limits(queue)}."]
    lines += describe_baseline(queue) if is_tried and "baseline" in queue else []
    cli.out.show(queue, "\n".join(lines))
    return ExitCode.NOTICE if is_tried and baseline_has_failed(queue) else ExitCode.DONE


@command(
    "queue move",
    QUEUE,
    optional("folder", "its checkout; by default, the current folder"),
    example="moot queue move night ~/src/shop",
)
def move(cli: Cli, args: Args) -> None:
    """Have a coding queue go on in another checkout, after its own was moved or removed.

    Only the operator may do this.
    """
    folder = os.path.abspath(args.folder or ".")
    queue = cli.call("queue.move", name=args.name, folder=folder)
    cli.out.show(queue, format_landing(queue))
