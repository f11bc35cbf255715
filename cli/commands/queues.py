"""Commands that fill a queue, take from it and control it."""

import time
from collections.abc import Sequence

from ...actors.base.repositories import current_repository
from ...actors.base.text import counted, one_line, quoted, shell_word
from ...storage.addresses import ACROSS
from ...storage.errors import MootError
from ..output.printer import Json
from ..output.queues import format_base, format_landing, summary
from ..output.render import with_warning
from ..output.usage import budget_text
from ..parser.arguments import (
    KEY,
    TIMEOUT,
    arg,
    duration,
    flag,
    not_empty,
    positive_number,
    usage_error,
)
from ..parser.bodies import body_arguments, read_body
from ..parser.command import ADDITIVE, DESTRUCTIVE, command
from ..parser.context import Args, Cli
from .run_options import AMOUNT, environment_for_runs
from .sending import META, meta_params

QUEUE = arg("name", help="the queue")
_STEPS = {"opening": "Opening the repository", "setup": "Preparing", "check": "Checking"}
_PROGRESS_SECONDS = 0.5


def wait_for_the_baseline(cli: Cli, queue: Json) -> Json:
    """Show progress until the baseline has finished, and return the queue as it is then."""
    started, announced, blocker = time.monotonic(), "", ""
    try:
        while (step := queue.get("baseline", {}).get("state")) in _STEPS and not blocker:
            doing = f"{_STEPS[step]} {format_base(queue)}" if step != "opening" else _STEPS[step]
            if cli.out.is_watched:
                cli.out.progress(f"{doing}… {time.monotonic() - started:.0f} s")
            elif step != announced:
                cli.out.note(f"{doing}…", step=step)
            announced = step
            result = cli.call("queue.wait", name=cli.args.name, timeout=_PROGRESS_SECONDS)
            # The queue loses its baseline if its host finds no repository.
            queue = queue | result["queue"] if "baseline" in result["queue"] else result["queue"]
            blocker = result.get("detail", "")
    finally:
        if cli.out.is_watched:
            cli.out.progress("")
    if step in _STEPS:
        cli.out.note(f"The queue tries its check later. {blocker}")
    return queue


def baseline_has_failed(queue: Json) -> bool:
    return queue.get("baseline", {}).get("state") == "failed"


def describe_baseline(queue: Json) -> list[str]:
    """Return the lines that a person should read before they leave the queue alone."""
    baseline, lines = queue["baseline"], [format_landing(queue)]
    if count := baseline.get("uncommitted"):
        lines.append(f"Workers will not see your {counted(count, 'uncommitted change')}.")
    lines += [one_line(baseline["detail"])] if "detail" in baseline else []
    if baseline_has_failed(queue):
        lines += [quoted(baseline["output"])] if "output" in baseline else []
        lines += [
            "That was before any task, in a worktree, which has none of your ignored files.",
            "The queue is paused. Mend the cause and repeat `queue create`, or give `queue set` "
            "another value for the setting that is at fault.",
            f"Or go on all the same: moot queue resume {shell_word(queue['name'])}",
        ]
    return lines


def _parse_request_id(text: str) -> str:
    """Check that a value of `--after` is a request's id.

    The flag takes all the words after it. If one were the task, `add` would wait for stdin.
    """
    if not text.startswith("req_"):
        raise usage_error(f"{text[:40]!r} is not a request's id. Put the task before --after.")
    return text


@command.preapproved(
    "queue add",
    QUEUE,
    *body_arguments("task"),
    flag("--lines", help="make a task of each line that has text"),
    arg(
        "--after",
        nargs="+",
        repeatable=True,
        type=_parse_request_id,
        metavar="ID",
        help="start with these answers",
    ),
    arg("--in", dest="delay", type=duration, help="start no sooner than this"),
    META,
    KEY,
    example="moot queue add night --lines --file tasks.txt",
    tool=ADDITIVE,
)
def add(cli: Cli, args: Args) -> None:
    """Put a task to a queue, as a request of yours.

    With `--lines` it adds one for each line. It prints their ids.
    """
    own = args.pick("name", "lines", "after", "delay", "key")
    # A caller who names a project has chosen the queue, whatever repository they are in.
    if not (args.project or ACROSS in args.name):
        own["repository"] = current_repository() or None
    added = cli.write("queue.add", body=read_body(args, "task"), **own, **meta_params(args))
    tasks = ({"request_id": id, "status": "pending"} for id in added["request_ids"])
    cli.out.show_all(tasks, lambda task: task["request_id"])
    if warning := added.get("warning"):
        cli.out.note(f"Nobody takes it yet: {warning}")
    queue = added.get("queue")
    if queue and cli.out.is_watched and queue["baseline"]["state"] == "opening":
        # The baseline has just started, and a person is there to read its outcome.
        for line in "\n".join(describe_baseline(wait_for_the_baseline(cli, queue))).split("\n"):
            cli.out.note(line)


@command.preapproved(
    "queue take",
    QUEUE,
    flag("--wait", help="block until a task is ready"),
    TIMEOUT,
    KEY,
    example="moot queue take night --wait --json",
    tool=ADDITIVE,
)
def take(cli: Cli, args: Args) -> None:
    """Hold the next task, and print it whole. Exits 3 if there is none."""
    cli.out.budget = None  # Even --brief prints it whole, because a repeat takes another task.
    with cli.give_back_task_unless_shown():
        taken = cli.write("queue.take", **args.pick("name", "wait", "key"), timeout=cli.time_left)
        if "task" not in taken:
            raise MootError("timeout", f"No task in {args.name} is ready.")
        cli.out.show(taken["task"], _format_assignment)


def _format_assignment(task: Json) -> str:
    lines = [f"{task['request_id']}, attempt {task['attempt']}", quoted(task["body"])]
    lines += ["It was retried with this note:", quoted(task["note"])] if "note" in task else []
    lines += [f"An earlier try: {one_line(outcome)}" for outcome in task.get("tries", ())]
    for given in task.get("after", ()):
        lines.append(f"It comes after {given['request_id']}, whose answer is:")
        lines.append(quoted(given["answer"]))
    return "\n".join([*lines, f'Respond: moot msg respond {task["request_id"]} "TEXT"'])


@command.preapproved("queue join", QUEUE, example="moot queue join reviews", tool=ADDITIVE)
def join(cli: Cli, args: Args) -> None:
    """Be woken with one task whenever you are idle and hold none."""
    queue = cli.write("queue.join", name=args.name)
    cli.out.show(queue, f"Joined {queue['name']}. A task comes as mail whenever you are idle.")


@command.preapproved("queue leave", QUEUE, example="moot queue leave reviews", tool=DESTRUCTIVE)
def leave(cli: Cli, args: Args) -> None:
    """Get no more tasks from a queue, and give back any that you hold."""
    queue = cli.write("queue.leave", name=args.name)
    cli.out.show(queue, f"Left {queue['name']}.")


@command(
    "queue retry",
    arg("id", help="the queue, or a failed task's id"),
    arg("number", nargs="*", type=positive_number, help="failed tasks in that queue"),
    flag("--failed", help="retry all its failed tasks"),
    arg("--note", type=not_empty, metavar="TEXT", help="tell their next workers this"),
    example="moot queue retry night --failed --note 'The API is in api/v2'",
    tool=ADDITIVE,
)
def retry(cli: Cli, args: Args) -> None:
    """Put failed tasks back with all their attempts, and those that come after them.

    Give the queue with the tasks' numbers or --failed, or else a task's id.
    """
    if args.number and args.failed:
        raise usage_error("Give the tasks' numbers or --failed, not both.")
    if args.failed:
        retried = cli.write("queue.retry", name=args.id, failed=True, note=args.note)
        cli.out.show(retried, _format_retried)
    elif args.number:
        cli.write("queue.retry", name=args.id, numbers=args.number, note=args.note)
        cli.out.show({"retried": args.number}, f"{_format_tasks(args.number)} will be tried again.")
    elif args.id.startswith("req_"):
        cli.write("queue.retry", request_id=args.id, note=args.note)
        cli.out.show({"request_id": args.id, "status": "pending"}, f"{args.id} waits again.")
    else:
        example = f"moot queue retry {shell_word(args.id)} 3"
        raise usage_error(f"Give the tasks' numbers, as in `{example}`, or --failed.")


def _format_retried(retried: Json) -> str:
    count, skipped = retried["count"], retried.get("skipped")
    text = f"{counted(count, 'task')} will be tried again."
    if skipped:
        why = "their askers were deleted, or they come after requests that failed or were cancelled"
        return f"{text} Skipped {skipped:,}: {why}."
    return text if count else "There is no failed task for you to retry."


@command(
    "queue cancel",
    QUEUE,
    arg("number", nargs="+", type=positive_number, help="tasks in that queue"),
    example="moot queue cancel night 3 4",
    tool=DESTRUCTIVE,
)
def cancel(cli: Cli, args: Args) -> None:
    """Cancel tasks, and end their workers."""
    cli.write("queue.cancel", name=args.name, numbers=args.number)
    cli.out.show({"cancelled": args.number}, f"{_format_tasks(args.number)} will not be done.")


def _format_tasks(numbers: Sequence[int]) -> str:
    return f"Task{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


@command("queue pause", QUEUE, example="moot queue pause night")
def pause(cli: Cli, args: Args) -> None:
    """Start no more tasks. Those that are held go on."""
    queue = cli.write("queue.pause", name=args.name)
    cli.out.show(queue, f"Paused {summary(queue)}")


@command("queue resume", QUEUE, example="moot queue resume night")
def resume(cli: Cli, args: Args) -> None:
    """Start tasks again, after a pause or during a back-off.

    If you are the operator, its workers get your present environment, such as a new key.
    """
    queue = cli.write("queue.resume", name=args.name, environment=environment_for_runs(cli))
    lines = [f"Resumed {summary(queue)}", one_line(queue.get("warning", ""))]
    cli.out.show(queue, "\n".join(filter(None, lines)))


@command("queue budget", QUEUE, AMOUNT, example="moot queue budget night 20usd", tool=DESTRUCTIVE)
def budget(cli: Cli, args: Args) -> None:
    """Set or raise the budget of a queue."""
    result = cli.write("queue.budget", name=args.name, amount=args.amount)
    cli.out.show(result, budget_text(result["budget"]) or "It has no budget now.")


@command("queue delete", QUEUE, example="moot queue delete night")
def delete(cli: Cli, args: Args) -> None:
    """Cancel a queue's open tasks, end their workers, and remove it with all its outcomes.

    Its worktrees are saved and removed, and its branch stays.
    """
    result = cli.write("queue.delete", name=args.name)
    cli.out.show({"deleted": args.name} | result, with_warning(f"Deleted {args.name}.", result))
