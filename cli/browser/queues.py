"""The items of the Queues tab: each queue, and the tasks of those that are unfolded."""

from collections.abc import Sequence

from attrs import frozen

from ...actors.base.text import counted, one_line, shell_word
from ...actors.handles.handle import Handle
from ...actors.queues.views import QueueInfo, TaskInfo
from ...storage.tasks import TaskState
from .history import BODY_CHARACTERS
from .items import Item
from .lines import Line, Span, format_age, format_time, joined, justify

_TASKS_PER_STATE = 50
_BAR_WIDTH = 8
# Tasks are listed in this order of states.
_MARKS: dict[TaskState, Span] = {
    "failed": ("bad", "✗"),
    "held": ("good", "●"),
    "checking": ("good", "◐"),
    "waiting": ("faint", "○"),
    "done": ("plain", "✓"),
    "cancelled": ("faint", "·"),
}


def _count_tasks(queue: QueueInfo) -> dict[TaskState, int]:
    return {state: count for state in _MARKS if (count := getattr(queue, state))}


@frozen
class QueueItem(Item):
    """The row of one queue, with its progress bar."""

    key: str
    queue: QueueInfo
    is_unfolded: bool
    warning: str = ""

    def row(self, width: int) -> Line:
        queue, total = self.queue, sum(_count_tasks(self.queue).values())
        settled = total - queue.waiting - queue.held - queue.checking
        filled = _BAR_WIDTH * settled // max(1, total)
        bar = [("good", "█" * filled), ("faint", "░" * (_BAR_WIDTH - filled))]
        if self._blocker:
            bar = [("warning", self._blocker)]
        failed = ("bad", f"✗{queue.failed:,} " if queue.failed else "")
        name = ("strong", f"{'▾' if self.is_unfolded else '▸'} {one_line(queue.name)}")
        return justify([name], [failed, ("faint", f"{settled:,}/{total:,} "), *bar], width)

    def heading(self) -> Line:
        return joined([("strong", one_line(self.queue.name)), ("warning", self._blocker)])

    def details(self) -> Line:
        queue, counts = self.queue, _count_tasks(self.queue)
        workers = f"{counted(queue.workers, 'worker')}, " if queue.workers else ""
        is_cut = self.is_unfolded and max(counts.values(), default=0) > _TASKS_PER_STATE
        cut = f"The first {_TASKS_PER_STATE} of each state are listed. `moot queue show` has all."
        return [
            ("plain", ", ".join(f"{n:,} {state}" for state, n in counts.items()) or "No tasks."),
            ("faint", f"{workers}{counted(queue.attempts, 'attempt')} for each task."),
            ("warning", one_line(" ".join(s.cause for s in queue.suspensions) or self.warning)),
            ("faint", cut if is_cut else ""),
            ("faint", f"Enter {'hides' if self.is_unfolded else 'lists'} its tasks."),
        ]

    @property
    def _blocker(self) -> str:
        """Why the queue hands out no tasks, in a few words, or ""."""
        if self.queue.paused or self.queue.over_budget:
            return "paused" if self.queue.paused else "over budget"
        return self.queue.retry_at and f"retries at {format_time(self.queue.retry_at)}"


@frozen
class TaskItem(Item):
    """The row of one task, whose pane shows its text, attempts and answer."""

    key: str
    task: TaskInfo
    queue: str

    def row(self, width: int) -> Line:
        style, mark = _MARKS[self.task.state]
        text = one_line(" ".join(self.task.excerpt.split()))
        left = [(style, f"  {mark} "), ("plain", text)]
        return justify(left, [(style, self._status_label)], width)

    def heading(self) -> Line:
        task = self.task
        since = format_age(task.settled_at or task.started_at or task.created_at)
        state = (_MARKS[task.state][0], f"{self._status_label} {since}".strip())
        return joined([state, ("plain", one_line(task.holder)), ("faint", task.request_id)])

    def details(self) -> Line:
        task = self.task
        attempts = [f"Try {n}: {one_line(cause)}" for n, cause in enumerate(task.tries, start=1)]
        is_new_cause = task.cause and task.cause not in task.tries
        answer = task.answer or ""
        rest = f"The rest: moot queue show {shell_word(self.queue)} --state done --full"
        return [
            ("quoted", task.excerpt),
            *(("warning", text) for text in attempts),
            ("bad", one_line(task.cause) if is_new_cause else ""),
            ("strong", "Its answer:" if answer else ""),
            ("quoted", answer[:BODY_CHARACTERS]),
            ("accent", one_line(rest) if len(answer) > BODY_CHARACTERS else ""),
            ("accent", f"moot queue retry {task.request_id}" if task.state == "failed" else ""),
        ]

    @property
    def _status_label(self) -> str:
        if self.task.blocked:
            return "blocked"
        return "due later" if self.task.delayed else self.task.state


async def fetch_queue_items(moot: Handle, queue: QueueInfo, is_unfolded: bool) -> Sequence[Item]:
    """Return a queue's item, followed by those of its tasks if it is unfolded."""
    tasks: dict[str, Item] = {}  # by id, since a task whose state changes may be listed twice
    warning = ""
    for state in _count_tasks(queue) if is_unfolded else ():
        view = await moot.queue(queue.name, state, _TASKS_PER_STATE)
        for task in view.tasks:
            tasks[task.request_id] = TaskItem(task.request_id, task, queue.name)
        warning = view.warning
    return [QueueItem(f"queue {queue.name}", queue, is_unfolded, warning), *tasks.values()]
