"""Commands that make queues, fill them, take from them and show what became of their tasks."""

from collections.abc import Sequence

from ...actors.base.durations import format_duration
from ...actors.base.text import counted, one_line, quoted, shell_word
from ...storage.addresses import OPERATOR
from ...storage.errors import MootError
from ..output.exits import ExitCode
from ..output.printer import Json
from ..output.render import notice_text, table, when
from ..output.usage import budget_text, spending_text, warn_of_budget
from ..parser.arguments import (
    ALL_PROJECTS,
    KEY,
    TIMEOUT,
    arg,
    duration,
    flag,
    positive_number,
    usage_error,
)
from ..parser.bodies import body_arguments, read_body
from ..parser.command import command
from ..parser.context import Cli
from .sending import META, meta_of
from .session_setting import ACP, AMOUNT, SETTING, missing_program, setting_of

_QUEUE = arg("name", help="the queue")
_STATES = ("done", "failed", "cancelled", "held", "waiting")
_ROWS_FOR_A_PERSON = 200
_FAILURES_LISTED = 20
_BAR_WIDTH = 24


def _earlier_request(text: str) -> str:
    """`--after` takes all the words that follow it. Without its task, `add` would read stdin."""
    if not text.startswith("req_"):
        raise usage_error(f"{text[:40]!r} is not a request's id. Put the task before --after.")
    return text


@command(
    "queue create",
    arg("name", help="a unique name"),
    *SETTING,
    arg("--host", action="append", metavar="NAME", help="run them there; several, with commas"),
    ACP,
    arg("--workers", type=positive_number, metavar="N", help="how many run at once; by default, 4"),
    arg("--attempts", type=positive_number, metavar="N", help="tries for a task; by default, 3"),
    arg("--run-timeout", type=duration, metavar="D", help="how long one try may take"),
    KEY,
    example="moot queue create night --agent claude --workers 4 --run-timeout 30m",
    takes_command=True,
)
def create(cli: Cli) -> None:
    """Make a queue. With --agent or a command, it starts a fresh worker for each task."""
    args = cli.args
    own = {key: getattr(args, key) for key in ("name", "workers", "attempts", "run_timeout", "key")}
    own["hosts"] = args.host and [name.strip() for names in args.host for name in names.split(",")]
    warning = missing_program(cli)
    queue = cli.write("queue.create", **own, acp=cli.args.acp, **setting_of(cli))
    warn_of_budget(cli.out, queue)
    if warning:
        cli.out.note(warning)
    made = f"Made {queue['name']}: {_rules(queue)}."
    cli.out.show(queue, f"{made}\nAdd to it with: moot queue add {shell_word(queue['name'])} TASK")


@command(
    "queue add",
    _QUEUE,
    *body_arguments("task"),
    flag("--lines", help="make a task of each line that has text"),
    arg(
        "--after",
        nargs="+",
        action="extend",
        type=_earlier_request,
        metavar="ID",
        help="start with these answers",
    ),
    arg("--in", dest="delay", type=duration, metavar="D", help="start no sooner than this"),
    META,
    KEY,
    example="moot queue add night --lines --file tasks.txt",
)
def add(cli: Cli) -> None:
    """Put a task to a queue, as a request of yours."""
    args = cli.args
    own = {key: getattr(args, key) for key in ("name", "lines", "after", "delay", "key")}
    added = cli.write("queue.add", body=read_body(args, "task"), **own, **meta_of(cli))
    tasks = ({"request_id": id, "status": "pending"} for id in added["request_ids"])
    cli.out.show_all(tasks, lambda task: task["request_id"])
    if warning := added.get("warning"):
        cli.out.note(f"Nobody takes it yet: {warning}")


@command(
    "queue take",
    _QUEUE,
    flag("--wait", help="block until a task is ready"),
    TIMEOUT,
    KEY,
    example="moot queue take night --wait --json",
)
def take(cli: Cli) -> None:
    """Hold the next task, and print it whole. Exits 3 if there is none."""
    args = cli.args
    taken = cli.write(
        "queue.take", name=args.name, wait=args.wait, timeout=cli.time_left, key=args.key
    )
    if "task" not in taken:
        raise MootError("timeout", f"No task in {args.name} is ready.")
    cli.out.budget = None  # even with --brief, since the command cannot be repeated for the rest
    cli.out.show(taken["task"], _assignment_text)


def _assignment_text(task: Json) -> str:
    lines = [f"{task['request_id']}, attempt {task['attempt']}", quoted(task["body"])]
    lines += [f"An earlier try: {one_line(outcome)}" for outcome in task.get("tries", ())]
    for given in task.get("after", ()):
        lines += [
            f"It comes after {given['request_id']}, whose answer is:",
            quoted(given["answer"]),
        ]
    return "\n".join([*lines, f'Respond: moot msg respond {task["request_id"]} "TEXT"'])


@command(
    "queue show",
    _QUEUE,
    arg("--state", choices=_STATES, metavar="S", help="only those that are: %(choices)s"),
    arg("--limit", type=positive_number, metavar="N", help="at most N tasks; as text, 200"),
    arg("--cursor", metavar="ID", help="go on after this task"),
    flag("--full", help="show each answer whole, and what became of each try"),
    example="moot queue show night --state failed",
)
def show(cli: Cli) -> None:
    """Show a queue's tasks, each with its answer or why it has none."""
    args = cli.args
    limit = args.limit or (None if args.json else _ROWS_FOR_A_PERSON)
    view = _fetch(cli, args.state, limit, args.cursor)
    tasks, name = view["tasks"], shell_word(args.name)
    rows = [(t["request_id"], t["state"], t["attempts"], t["holder"], *_gist(t)) for t in tasks]
    headings = ("TASK", "STATE", "TRIES", "HOLDER", "TEXT", "OUTCOME")
    lines = [f"{_summary(view['queue'])} ({_rules(view['queue'])})"]
    lines += [f"Members: {', '.join(view['members'])}"] if view["members"] else []
    lines += [f"Usage: {spending_text(usage)}"] if (usage := view["queue"].get("usage")) else []
    lines += [f"Budget: {budget_text(given)}"] if (given := view["queue"].get("budget")) else []
    lines += filter(None, [one_line(view.get("warning", ""))])
    lines += map(_in_full, tasks) if args.full else ["", table(headings, rows, "No tasks.")]
    if not args.full and (failures := _failures(tasks)):
        lines += ["", failures]
    state = f" --state {args.state}" if args.state else ""
    more = (
        f"For more: moot queue show {name}{state} --cursor {view['cursor']}" if view["more"] else ""
    )
    gists = (f"{task['request_id']} {task['state']}: {' -> '.join(_gist(task))}" for task in tasks)
    brief = "\n".join(filter(None, [lines[0], view.get("warning"), *gists, more]))
    cli.out.show(view, "\n".join([*lines, "", more]).rstrip(), brief="" if args.full else brief)


def _fetch(cli: Cli, state: str | None, limit: int | None, cursor: str | None = None) -> Json:
    tasks: list[Json] = []
    while True:
        left = limit and limit - len(tasks)
        view = cli.call("queue.show", name=cli.args.name, state=state, limit=left, cursor=cursor)
        tasks += view["tasks"]
        if not (cursor := view.get("cursor")) or len(tasks) == limit:
            return view | {"tasks": tasks}


def _gist(task: Json) -> tuple[str, str]:
    text, outcome = (" ".join(whole[:200].split()) for whole in (task["excerpt"], _outcome(task)))
    return one_line(text, 40), one_line(outcome, 60)


def _outcome(task: Json) -> str:
    if task["state"] == "held" and "cause" not in task:
        return f"since {when(task['started_at'])}"
    if task.get("blocked") or task.get("delayed"):
        return "waits for other answers" if task.get("blocked") else "not due yet"
    return task["answer"] or task.get("cause", "")


def _in_full(task: Json) -> str:
    holder = f"  {task['holder']}" if task["holder"] else ""
    lines = ["", f"{task['request_id']}  {task['state']}{holder}", quoted(task["excerpt"])]
    lines += [f"A try without an answer: {one_line(cause)}" for cause in task.get("tries", ())]
    if task["answer"]:
        return "\n".join([*lines, "Its answer:", quoted(task["answer"])])
    return "\n".join([*lines, *filter(None, [one_line(_outcome(task))])])


def _failures(tasks: Sequence[Json]) -> str:
    """Each cause whole, since a table has room only for its start."""
    lines: list[str] = []
    for task in tasks:
        if task["state"] == "failed":
            lines += [
                f"{task['request_id']} failed: {_gist(task)[0]}",
                f"  {one_line(task['cause'])}",
            ]
            if task["holder"] and task["holder"] != OPERATOR:
                lines.append(f"  Its output: moot session logs {shell_word(task['holder'])}")
    return "\n".join([*lines, "To try one again: moot queue retry ID"]) if lines else ""


def _summary(queue: Json) -> str:
    counts = ", ".join(f"{queue[state]:,} {state}" for state in _STATES if queue[state])
    return f"{queue['name']}: {counts or 'empty'}"


def _rules(queue: Json) -> str:
    rules = [counted(queue["workers"], "worker")] if queue["workers"] else []
    if hosts := queue.get("hosts"):
        rules[-1] += f" on {' or '.join(hosts)}"
    rules.append(counted(queue["attempts"], "attempt"))
    if queue["run_timeout"]:
        rules[-1] += f" of up to {format_duration(queue['run_timeout'])}"
    return ", ".join(filter(None, [*rules, _hindrance(queue)]))


def _hindrance(queue: Json) -> str:
    if queue["paused"]:
        return "paused"
    if queue.get("over_budget"):
        return "over budget"
    return f"backing off until {when(queue['retry_at'])}" if "retry_at" in queue else ""


@command("queue list", ALL_PROJECTS, example="moot queue list")
def list_queues(cli: Cli) -> None:
    """List the queues, with how many tasks are in each state."""
    queues = cli.call_for_all("queue.list", "queues", all_projects=cli.args.all_projects)
    rows = [(q["name"], *(q[s] for s in _STATES), q["workers"], _hindrance(q)) for q in queues]
    headings = ("QUEUE", *map(str.upper, _STATES), "WORKERS", "")
    empty = "No queues. Make one with `moot queue create NAME`."
    cli.out.show({"queues": queues}, table(headings, rows, empty))


@command("queue wait", _QUEUE, TIMEOUT, example="moot queue wait night")
def wait(cli: Cli) -> int:
    """Block until every task is settled. Exits 4 if any failed, or nobody can take the rest."""
    result = _wait_with_a_bar(cli) if cli.out.is_watched else _wait(cli)
    queue = result["queue"]
    lines = [_summary(queue), one_line(result.get("detail", ""))]
    if "notice" in result:
        lines.append(notice_text(result["notice"]))
    if queue["failed"] and not cli.out.json:
        lines.append(_failures(_fetch(cli, "failed", _FAILURES_LISTED)["tasks"]))
    lines.append(f"Every outcome: moot queue show {shell_word(cli.args.name)}")
    cli.out.show(result, "\n".join(filter(None, lines)))
    if result["status"] == "timeout":
        raise MootError("timeout", f"Timed out. The tasks in {cli.args.name} go on.")
    return ExitCode.NOTICE if queue["failed"] or result["status"] != "settled" else ExitCode.DONE


def _wait(cli: Cli, seen: int | None = None) -> Json:
    return cli.call("queue.wait", name=cli.args.name, seen=seen, timeout=cli.time_left)


def _wait_with_a_bar(cli: Cli) -> Json:
    result: Json = cli.call("queue.show", name=cli.args.name, limit=1) | {"status": "progress"}
    try:
        while result["status"] == "progress":
            queue = result["queue"]
            total = sum(queue[state] for state in _STATES)
            settled = total - queue["waiting"] - queue["held"]
            bar = ("█" * (_BAR_WIDTH * settled // max(1, total))).ljust(_BAR_WIDTH, "░")
            failed = f", {queue['failed']:,} failed" if queue["failed"] else ""
            cli.out.progress(f"{bar} {settled:,} of {total:,}{failed}")
            result = _wait(cli, settled)
    finally:
        cli.out.progress("")
    return result


@command("queue join", _QUEUE, example="moot queue join reviews")
def join(cli: Cli) -> None:
    """Be woken with one task whenever you are idle and hold none."""
    queue = cli.write("queue.join", name=cli.args.name)
    cli.out.show(queue, f"Joined {queue['name']}. A task comes as mail whenever you are idle.")


@command("queue leave", _QUEUE, example="moot queue leave reviews")
def leave(cli: Cli) -> None:
    """Get no more tasks from a queue, and give back any that you hold."""
    queue = cli.write("queue.leave", name=cli.args.name)
    cli.out.show(queue, f"Left {queue['name']}.")


@command(
    "queue retry",
    arg("id", help="a failed task"),
    example="moot queue retry req_1a54f0c2a9e00001",
)
def retry(cli: Cli) -> None:
    """Put a failed task back with all its attempts, and those that come after it."""
    cli.write("queue.retry", request_id=cli.args.id)
    cli.out.show({"request_id": cli.args.id, "status": "pending"}, f"{cli.args.id} waits again.")


@command("queue pause", _QUEUE, example="moot queue pause night")
def pause(cli: Cli) -> None:
    """Start no more tasks. Those that are held go on."""
    queue = cli.write("queue.pause", name=cli.args.name)
    cli.out.show(queue, f"Paused {_summary(queue)}")


@command("queue resume", _QUEUE, example="moot queue resume night")
def resume(cli: Cli) -> None:
    """Start tasks again, after a pause or during a back-off."""
    queue = cli.write("queue.resume", name=cli.args.name)
    cli.out.show(queue, f"Resumed {_summary(queue)}")


@command("queue budget", _QUEUE, AMOUNT, example="moot queue budget night 20usd")
def budget(cli: Cli) -> None:
    """Set or raise the budget of a queue."""
    result = cli.write("queue.budget", name=cli.args.name, amount=cli.args.amount)
    cli.out.show(result, budget_text(result["budget"]) or "It has no budget now.")


@command("queue delete", _QUEUE, example="moot queue delete night")
def delete(cli: Cli) -> None:
    """Cancel a queue's open tasks, end their workers, and remove it with all its outcomes."""
    cli.write("queue.delete", name=cli.args.name)
    cli.out.show({"deleted": cli.args.name}, f"Deleted {cli.args.name}.")
