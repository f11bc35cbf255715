"""The fleet's status as one screen of text."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from ...actors.base.text import counted, one_line, shell_word
from ...actors.base.units import format_rough_duration
from .printer import Json
from .queues import format_suspension, task_counts
from .render import Row, aligned, format_time
from .usage import spending_text

_NEEDS = 5
_ROWS = 4
_EXCERPT = 60
_INDENT = " " * 6
_OUTAGES = {
    "crash": "the daemon crashed, and was down",
    "reboot": "the machine rebooted, and the daemon was down",
    "sleep": "the machine slept, or the daemon was frozen,",
}


def status_text(report: Json, *, folds: bool) -> str:
    """Format the report. With `folds`, each part shows a few entries and counts the rest."""
    needs, working, finished = report["needs_you"], report["working"], report["finished"]
    queues, since = report["queues"], format_time(report["since"])[:-3]

    def count(name: str) -> str:
        return f"{len(report[name]):,}{'+' * (name in report['more'])}"

    lines: list[str] = []
    if outages := report["outages"]:
        total = format_rough_duration(sum(outage["seconds"] for outage in outages))
        lines += [f"Outages ({count('outages')}, {total} in all)"]
        lines += [*_format_rows(outages, _outage_cells, folds), ""]
    if needs:
        lines += [f"Needs you ({count('needs_you')})", *_format_needs(needs, folds)]
    else:
        lines += ["Nothing else needs you." if outages else "Nothing needs you."]
    lines += ["", f"Working ({count('working')})" if working else "Nobody is working."]
    lines += _format_rows(working, _working_cells, folds)
    if finished or queues:
        lines += ["", f"Since {since}", *_format_rows(queues, _queue_cells, folds)]
        lines += _format_untold_suspensions(queues[: _ROWS if folds else None], needs)
        lines += _format_rows(finished, _finished_cells, folds)
    if (usage := report["usage"])["runs"]:
        lines += ["", f"Usage: {spending_text(usage)}"]
        lines += _format_rows(usage["biggest"], _spender_cells, folds)
    if unread := report["unread"]:
        lines += ["", f"You have {counted(unread, 'unread message')}: moot msg inbox --ack"]
    return "\n".join(lines)


def _format_needs(needs: Sequence[Json], folds: bool) -> Iterator[str]:
    kinds = {kind: list(group) for kind, group in groupby(needs, lambda need: need["kind"])}
    # Every kind is shown, and each gets as many entries as leave room for the others.
    fitting = (n for n in range(_NEEDS, 1, -1) if sum(len(k[:n]) for k in kinds.values()) <= _NEEDS)
    most = next(fitting, 1) if folds else None
    for kind, group in kinds.items():
        shown = group[:most]
        for need in shown:
            about = f"{need['session']}: {need['cause']}".removeprefix(": ")
            yield one_line(f"  {kind}, {format_rough_duration(need['age'])}  {about}")
            if need.get("text"):
                is_cut = folds and kind != "approval"  # An approval must be seen whole.
                yield f"{_INDENT}| {one_line(need['text'], 90 if is_cut else 0)}"
            commands = f"{need['command']}    # or: moot status --dismiss {need['id']}"
            yield _INDENT + one_line(commands)
        if rest := len(group) - len(shown):
            yield f"  {kind}  and {rest:,} more: moot status --all"


def _format_rows(items: Sequence[Json], cells: Callable[[Json], Row], folds: bool) -> list[str]:
    shown = items[:_ROWS] if folds else items
    rest = [f"and {len(items) - len(shown):,} more"] if len(shown) < len(items) else []
    return [f"  {line}" for line in [*aligned([cells(item) for item in shown]), *rest]]


def _format_untold_suspensions(queues: Sequence[Json], needs: Sequence[Json]) -> list[str]:
    """Say why queues back off, where that has not lasted long enough to be a need."""
    told = {(need.get("queue"), need["since"]) for need in needs}
    return [
        f"  {line}"
        for queue in queues
        for each in queue.get("suspensions", ())
        if each["kind"] == "provider" and (queue["name"], each["since"]) not in told
        for line in format_suspension(queue["name"], each)
    ]


def _outage_cells(outage: Json) -> Row:
    start, length = format_time(outage["since"]), format_rough_duration(outage["seconds"])
    work = "work" if outage["had_work"] else "no work"
    return start, f"{_OUTAGES[outage['kind']]} for {length}, with {work} open"


def _working_cells(session: Json) -> Row:
    state = "waiting" if session["state"] == "awaiting" else session["state"]
    waits = f"waits on {', '.join(session['waiting_on'])}" if session["waiting_on"] else ""
    doing = "  ".join(filter(None, [one_line(waits, _EXCERPT), _quote(session["task"])]))
    return session["session"], state, format_rough_duration(session["age"]), doing


def _queue_cells(queue: Json) -> Row:
    counts = task_counts(queue)
    show = f"moot queue show {shell_word(queue['name'])}"
    return f"queue {queue['name']}", counts + " (paused)" * queue["paused"], show


def _finished_cells(session: Json) -> Row:
    ago = f"{format_rough_duration(session['age'])} ago"
    return session["session"], session["outcome"], ago, session["cause"] or _quote(session["text"])


def _spender_cells(spender: Json) -> Row:
    return f"{'queue ' * spender['is_queue']}{spender['name']}", spending_text(spender)


def _quote(text: str) -> str:
    return text and f"| {one_line(text, _EXCERPT)}"
