"""Queues and their tasks as text."""

from collections import Counter
from collections.abc import Sequence

from ...actors.base.text import counted, one_line, quoted, shell_word
from ...actors.base.units import format_duration
from ...storage.addresses import OPERATOR
from .printer import Json
from .render import Row, format_time, table

STATES = ("done", "failed", "cancelled", "checking", "held", "waiting")

_OUTPUT_LINES = 3
_OUTPUT_WIDTH = 110
_COMMITS_NAMED = 20


def task_counts(queue: Json) -> str:
    """Format the number of tasks in each state. A coding queue splits `done` by what landed."""
    counts = {state: queue.get(state, 0) for state in STATES}
    if "branch" in queue:
        landed, missing = queue.get("landed", 0), len(queue.get("missing", ()))
        unchecked = queue.get("landed_unchecked", landed if queue.get("unchecked") else 0)
        unchanged = max(0, counts.pop("done") - landed - missing)
        split = {"landed": landed - unchecked, "landed unchecked": unchecked}
        counts = split | {"missing": missing, "unchanged": unchanged} | counts
    return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)


def with_counts_of(queue: Json, tasks: Sequence[Json]) -> Json:
    """Return the queue with the counts of just these tasks."""
    counts = {state: sum(task["state"] == state for task in tasks) for state in STATES}
    missing = [task for task in tasks if "missing" in task]
    landed = sum("commit" in task for task in tasks) - len(missing)
    if "landed_unchecked" in queue:
        counts["landed_unchecked"] = sum("unchecked" in task for task in tasks)
    return queue | counts | {"landed": landed, "missing": missing}


def summary(queue: Json) -> str:
    """Format a queue's name with its counts of tasks."""
    return f"{queue['name']}: {task_counts(queue) or 'empty'}"


def format_limits(queue: Json) -> str:
    parts = [counted(queue["workers"], "worker")] if queue["workers"] else []
    if hosts := queue.get("hosts"):
        parts[-1] += f" on {' or '.join(hosts)}"
    if fallbacks := queue.get("fallbacks"):
        parts.append(f"falling back on {' and then '.join(each['name'] for each in fallbacks)}")
    parts.append(counted(queue["attempts"], "attempt"))
    if queue["run_timeout"]:
        parts[-1] += f" of up to {format_duration(queue['run_timeout'])}"
    return ", ".join(filter(None, [*parts, format_blocker(queue)]))


def format_blocker(queue: Json) -> str:
    """Say why the queue starts no task, or return an empty string."""
    if queue["paused"]:
        return "paused"
    if queue.get("over_budget"):
        return "over budget"
    return f"backing off until {format_time(queue['retry_at'])}" if "retry_at" in queue else ""


def format_suspensions(queue: Json) -> list[str]:
    suspensions = queue.get("suspensions", ())
    return [line for each in suspensions for line in format_suspension(queue["name"], each)]


def format_suspension(queue_name: str, suspension: Json) -> list[str]:
    """Say which agent gets no tasks and why, and what happens next."""
    resume = f"moot queue resume {shell_word(queue_name)}"
    next_step = f"When that is mended: {resume}"
    if retry_at := suspension.get("retry_at"):
        next_step = f"moot tries it again at {format_time(retry_at)}. To try now: {resume}"
    return [one_line(suspension["cause"]), f"  {next_step}"]


def format_landing(queue: Json) -> str:
    """Say on which branch a coding queue's changes land, and on what condition."""
    remote = f" of {queue['remote']}" if "remote" in queue else ""
    base = f" (from {format_base(queue)})" if "base" in queue else ""
    folder = f" in {one_line(queue['folder'])}" if "folder" in queue else ""
    where = f"Changes land on {queue['branch']}{remote}{base}{folder}"
    if queue.get("unchecked"):
        return f"{where} unchecked, since the queue has no --check."
    check = f": {one_line(queue['check'], 200)}" if "check" in queue else "."
    return f"{where} once they pass the check{check}"


def format_missing_work(queue: Json) -> list[str]:
    """Say which landed tasks are not on the branch, and how to get back those that are gone."""
    if why := queue.get("unverified"):
        return [f"moot cannot tell whether that work is still on the branch. {one_line(why)}"]
    earlier: Sequence[Json] = queue.get("elsewhere", ())
    elsewhere = Counter(task.get("branch", queue["branch"]) for task in earlier)
    lines = [
        f"{counted(count, 'task')} landed on {branch} before the queue's settings changed. "
        "The branch on which changes land now lacks that work."
        for branch, count in elsewhere.items()
    ]
    if not (missing := queue.get("missing")):
        return lines
    branches = list(dict.fromkeys(task.get("branch", queue["branch"]) for task in missing))
    is_gone = queue.get("is_branch_gone") and branches == [queue["branch"]]
    fate = "deleted" if is_gone else "deleted or rewritten"
    commits = " ".join(task["commit"][:10] for task in missing[:_COMMITS_NAMED])
    which = f"the first {_COMMITS_NAMED}" if missing[_COMMITS_NAMED:] else "that work"
    return [
        *lines,
        f"{' or '.join(branches)} was {fate}. Neither it nor {format_base(queue)} has the changes "
        f"of {counted(len(missing), 'task')}.",
        f"To bring {which} back: git cherry-pick {commits}",
    ]


def format_base(queue: Json) -> str:
    """Return the short name of the branch or commit from which a queue's work starts."""
    base: str = queue.get("base", "HEAD").removeprefix("refs/remotes/")
    return base[:7] if len(base) >= 40 and base.isalnum() else base


def task_table(queue: Json, tasks: Sequence[Json]) -> str:
    if "branch" in queue:
        headings = ("#", "STATE", "TRIES", "COMMIT", "SIZE", "TASK", "OUTCOME")
        return table(headings, map(_coding_task_row, tasks), "No tasks.")
    keys = ("number", "request_id", "state", "attempts", "holder")
    rows = [(*(task[key] for key in keys), *task_excerpts(task)) for task in tasks]
    return table(("#", "TASK", "STATE", "TRIES", "HOLDER", "TEXT", "OUTCOME"), rows, "No tasks.")


def _coding_task_row(task: Json) -> Row:
    state, commit, size = _coding_state(task), task.get("commit", "")[:7], _format_diff_size(task)
    text, outcome = task_excerpts(task)
    return task["number"], state, task["attempts"], commit, size, text, one_line(outcome, 40)


def _coding_state(task: Json) -> str:
    """Return a task's state, with `done` split by what became of its change."""
    if task["state"] != "done":
        return task["state"]
    return "missing" if "missing" in task else "landed" if "commit" in task else "unchanged"


def _format_diff_size(task: Json) -> str:
    if "size" not in task:
        return ""
    size = {"insertions": 0, "deletions": 0} | task["size"]
    return f"{counted(size['files'], 'file')} +{size['insertions']} -{size['deletions']}"


def task_excerpts(task: Json) -> tuple[str, str]:
    """Return the start of a task's text, and of its outcome."""
    text, outcome = task["excerpt"][:200], _format_outcome(task)[:200]
    return one_line(" ".join(text.split()), 40), one_line(" ".join(outcome.split()), 60)


def _format_outcome(task: Json) -> str:
    if task.get("awaits_approval"):
        return "waits for an approval: see moot status"
    if task["state"] in ("held", "checking") and "cause" not in task:
        return f"since {format_time(task['started_at'])}"
    if task.get("blocked") or task.get("delayed"):
        return "waits for other answers" if task.get("blocked") else "not due yet"
    return task["answer"] or task.get("cause", "")


def format_task(task: Json) -> str:
    facts = [task["number"], task["request_id"], task["state"], task["holder"]]
    facts += ["missing"] if "missing" in task else []
    facts += [task.get("commit", "")[:12], _format_diff_size(task)]
    lines = ["", "  ".join(str(fact) for fact in facts if fact), quoted(task["excerpt"])]
    lines += [f"A try that failed: {one_line(cause)}" for cause in task.get("tries", ())]
    if task["answer"]:
        lines += ["Its answer:", quoted(task["answer"])]
    else:
        lines += filter(None, [one_line(_format_outcome(task))])
    if "output" in task:
        lines += ["The output ended with:", quoted(task["output"])]
    return "\n".join([*lines, *_format_remarks(task)])


def format_problems(queue: Json, tasks: Sequence[Json]) -> str:
    """Format each failure with its whole cause, and the remarks that a table has no room for."""
    lines: list[str] = []
    for task in tasks:
        has_failed, remarks = task["state"] == "failed", _format_remarks(task)
        output = [] if task["state"] in ("done", "cancelled") else format_output_tail(task)
        if has_failed or remarks or output:
            name = f"Task {task['number']}" if "branch" in queue else task["request_id"]
            state = _coding_state(task) if "branch" in queue else task["state"]
            lines.append(f"{name} {state}: {task_excerpts(task)[0]}")
            lines += [f"  {one_line(task['cause'])}"] if has_failed else []
            lines += [*output, *(f"  {remark}" for remark in remarks)]
        if has_failed and not output and task["holder"] not in ("", OPERATOR):
            lines.append(f"  Its output: moot session logs {shell_word(task['holder'])}")
    return "\n".join(lines)


def format_output_tail(task_or_baseline: Json) -> list[str]:
    lines = [line for line in task_or_baseline.get("output", "").split("\n") if line.strip()]
    return [quoted(one_line(line.expandtabs(), _OUTPUT_WIDTH)) for line in lines[-_OUTPUT_LINES:]]


def _format_remarks(task: Json) -> list[str]:
    """Return lines about the task's refused calls and ignored files."""
    lines = [
        f"Refused: {one_line(refused['call'], 80)}"
        + (f"  (--allow {shell_word(refused['allow'])} permits it)" if "allow" in refused else "")
        for refused in task.get("refused", ())
    ]
    if ignored := task.get("ignored"):
        lines.append(f"Not committed, since git ignores it: {one_line(', '.join(ignored), 200)}")
    return lines


def format_next_steps(queue: Json, word: str) -> str:
    """Suggest commands for the outcomes so far. `word` is the queue's name, quoted for a shell."""
    steps: list[str] = []
    if queue.get("landed", 0) > len(queue.get("elsewhere", ())) and not queue.get("is_branch_gone"):
        branch = shell_word("/".join(filter(None, [queue.get("remote"), queue["branch"]])))
        fetch = f"git fetch {shell_word(queue['remote'])} && " if "remote" in queue else ""
        steps.append(f"To review: moot queue diff {word} [NUMBER]")
        steps.append(f"To merge: {fetch}git merge {branch}")
    if queue["failed"]:
        steps.append(f"To try again: moot queue retry {word} --failed")
    return "\n".join(steps)
