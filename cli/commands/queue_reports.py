"""Commands that show the outcomes of a queue's tasks, and wait for them."""

from collections.abc import Sequence

from ...actors.base.text import one_line, shell_word
from ...storage.errors import MootError
from ..output import queues as text
from ..output.exits import ExitCode
from ..output.printer import Json
from ..output.queues import STATES
from ..output.render import notice_text, table
from ..output.usage import budget_text, spending_text
from ..parser.arguments import ALL_PROJECTS, TIMEOUT, arg, flag, positive_number
from ..parser.command import READ_ONLY, command
from ..parser.context import Args, Cli
from .queues import QUEUE

_ROWS_FOR_A_PERSON = 200
_FAILURES_LISTED = 20
_BAR_WIDTH = 24


@command.preapproved(
    "queue show",
    QUEUE,
    arg("--state", choices=STATES, metavar="S", help="only those that are: %(choices)s"),
    arg("--limit", type=positive_number, help="at most N tasks; as text, 200"),
    arg("--cursor", metavar="ID", help="go on after this task"),
    flag("--full", help="show each answer whole, and what became of each try"),
    flag("--all", help="in a coding queue, earlier nights too"),
    example="moot queue show night --state failed",
    tool=READ_ONLY,
)
def show(cli: Cli, args: Args) -> None:
    """Show a queue's tasks, each with its answer or why it has none."""
    limit = args.limit or (None if args.json else _ROWS_FOR_A_PERSON)
    recent = not (args.all or args.state or args.cursor or cli.out.json)
    view = _fetch_tasks(cli, args.state, limit, args.cursor, recent=recent)
    queue, tasks = _verify_landed(cli, view["queue"], view["tasks"])
    view.update(queue=queue, tasks=tasks)
    name, head = shell_word(args.name), _format_heading(view, recent=recent)
    if args.full:
        parts = ["\n".join([*head, *map(text.format_task, tasks)])]
    else:
        parts = ["\n".join(head), text.task_table(queue, tasks), text.format_problems(queue, tasks)]
        parts.append(text.format_next_steps(queue, name))
    state = f" --state {args.state}" if args.state else ""
    more = view["more"] and f"For more: moot queue show {name}{state} --cursor {view['cursor']}"
    lost = text.format_missing_work(queue)
    gists = (f"{t['request_id']} {t['state']}: {' -> '.join(text.task_excerpts(t))}" for t in tasks)
    brief = "\n".join(filter(None, [head[0], *lost, *_format_warnings(view), *gists, more]))
    cli.out.show(view, "\n\n".join(filter(None, [*parts, more])), brief="" if args.full else brief)


def _format_heading(view: Json, *, recent: bool) -> list[str]:
    """Return the lines about the queue as a whole, which come before its tasks."""
    queue, tasks, limits = view["queue"], view["tasks"], text.format_limits(view["queue"])
    head = [f"{text.summary(queue)} ({limits})"]
    if recent and not view["more"] and len(tasks) < sum(queue.get(state, 0) for state in STATES):
        head = [f"{text.summary(text.with_counts_of(queue, tasks))} ({limits})"]
        head.append(f"With earlier nights, which --all lists: {text.task_counts(queue)}")
    head += [text.format_landing(queue)] if "branch" in queue else []
    head += text.format_missing_work(queue)
    head += [f"Members: {', '.join(view['members'])}"] if view["members"] else []
    head += [f"Usage: {spending_text(usage)}"] if (usage := queue.get("usage")) else []
    head += [f"Budget: {budget_text(given)}"] if (given := queue.get("budget")) else []
    head += _format_warnings(view)
    return head + text.format_output_tail(queue.get("baseline", {}))


def _format_warnings(view: Json) -> list[str]:
    """Return the lines that say why tasks do not start, or cannot land."""
    warning = one_line(view.get("warning", ""))
    return text.format_suspensions(view["queue"]) + [warning] * bool(warning)


def _fetch_tasks(
    cli: Cli, state: str | None, limit: int | None, cursor: str | None = None, *, recent: bool
) -> Json:
    """Return the result of `queue.show`, with the tasks of all its pages up to `limit`."""
    tasks: list[Json] = []
    wanted = {"name": cli.args.name, "state": state, "recent": recent}
    while True:
        left = limit and limit - len(tasks)
        view = cli.call("queue.show", **wanted, limit=left, cursor=cursor)
        tasks += view["tasks"]
        if not (cursor := view.get("cursor")) or len(tasks) == limit:
            return view | {"tasks": tasks}


@command(
    "queue diff",
    QUEUE,
    arg("number", nargs="*", type=positive_number, help="tasks; by default, the whole branch"),
    flag("--stat", help="leave the patch out"),
    example="moot queue diff night 3",
    tool=READ_ONLY,
)
def diff(cli: Cli, args: Args) -> None:
    """Show what a coding queue's branch has changed, or a task, even one that failed.

    Each diff has up to 4 MiB.
    """
    for numbers in [[number] for number in args.number] or [[]]:
        [shown] = cli.call("queue.diff", name=args.name, numbers=numbers, stat=args.stat)["diffs"]
        if cli.out.json:
            cli.out.show(shown, "")
            continue
        if cli.out.budget:
            cli.out.text(shown["text"], end="")
        elif shown["text"]:
            cli.out.raw(shown["text"])  # `git apply` may be reading it from a pipe.
        if note := shown.get("note"):
            cli.out.note(note)


@command.preapproved("queue list", ALL_PROJECTS, example="moot queue list", tool=READ_ONLY)
def list_queues(cli: Cli, args: Args) -> None:
    """List the queues, with how many tasks are in each state."""
    queues = cli.call_for_all("queue.list", "queues", all_projects=args.all_projects)
    rows = [
        (q["name"], *(q.get(state, 0) for state in STATES), q["workers"], text.format_blocker(q))
        for q in queues
    ]
    headings = ("QUEUE", *map(str.upper, STATES), "WORKERS", "")
    empty = "No queues. Make one with `moot queue create NAME`."
    cli.out.show({"queues": queues}, table(headings, rows, empty))


@command.preapproved("queue wait", QUEUE, TIMEOUT, example="moot queue wait night", tool=READ_ONLY)
def wait(cli: Cli, args: Args) -> int:
    """Block until every task is settled. Exits 4 if any failed, or nobody can take the rest."""
    result = _wait_with_progress_bar(cli) if cli.out.is_watched else _wait_once(cli)
    queue, name = result["queue"], shell_word(args.name)
    if result["status"] != "timeout":  # After a timeout there is no time left to ask git.
        result["queue"] = queue = _verify_landed(cli, queue)[0]
    lines = [text.summary(queue), *text.format_missing_work(queue)]
    lines.append(one_line(result.get("detail", "")))
    if "notice" in result:
        lines.append(notice_text(result["notice"]))
    if queue["failed"] and not cli.out.json:
        failed = _fetch_tasks(cli, "failed", _FAILURES_LISTED, recent=True)["tasks"]
        lines.append(text.format_problems(queue, failed))
    lines += [text.format_next_steps(queue, name), f"Every outcome: moot queue show {name}"]
    cli.out.show(result, "\n".join(filter(None, lines)))
    if result["status"] == "timeout":
        raise MootError("timeout", f"Timed out. The tasks in {args.name} go on.")
    return ExitCode.NOTICE if queue["failed"] or result["status"] != "settled" else ExitCode.DONE


def _wait_once(cli: Cli, seen: int | None = None) -> Json:
    """Wait until the queue settles, or the number of settled tasks differs from `seen`."""
    return cli.call("queue.wait", name=cli.args.name, seen=seen, timeout=cli.time_left)


def _wait_with_progress_bar(cli: Cli) -> Json:
    result: Json = cli.call("queue.show", name=cli.args.name, limit=1) | {"status": "progress"}
    try:
        while result["status"] == "progress":
            queue = result["queue"]
            total = sum(queue.get(state, 0) for state in STATES)
            settled = queue["done"] + queue["failed"] + queue["cancelled"]
            bar = ("█" * (_BAR_WIDTH * settled // max(1, total))).ljust(_BAR_WIDTH, "░")
            failed = f", {queue['failed']:,} failed" if queue["failed"] else ""
            cli.out.progress(f"{bar} {settled:,} of {total:,}{failed}")
            result = _wait_once(cli, settled)
    finally:
        cli.out.progress("")
    return result


def _verify_landed(cli: Cli, queue: Json, tasks: Sequence[Json] = ()) -> tuple[Json, list[Json]]:
    """Return the queue and its tasks, with work that has left the branch marked `missing`."""
    if not queue.get("landed"):
        return queue, list(tasks)
    try:
        found = cli.call("queue.verify", name=cli.args.name)
    except MootError as error:
        return queue | {"unverified": str(error)}, list(tasks)
    missing: list[Json] = found.get("missing", [])
    moved = (*found.get("rewritten", ()), *found.get("elsewhere", ()))
    changes: dict[int, Json] = {each["number"]: each for each in moved}
    changes |= {each["number"]: {"missing": True} for each in missing}
    unchecked = set(found.get("unchecked", ())) - {each["number"] for each in missing}
    changes |= {number: changes.get(number, {}) | {"unchecked": True} for number in unchecked}
    if unchecked or queue.get("unchecked"):
        queue = queue | {"landed_unchecked": len(unchecked)}
    if elsewhere := found.get("elsewhere"):
        queue = queue | {"elsewhere": elsewhere}
    if missing:
        queue = queue | {"landed": max(0, queue["landed"] - len(missing)), "missing": missing}
    if found.get("is_branch_gone"):
        queue = queue | {"is_branch_gone": True}
    return queue, [task | changes.get(task["number"], {}) for task in tasks]
