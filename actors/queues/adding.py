"""Adding tasks to a queue.

A long list is stored whole in one transaction, but as a few large rows. The queue's actor then
gives each task a row of its own, a batch at a time, so that no other write is held up.
"""

from collections.abc import Sequence

from ...storage.database import as_json
from ...storage.records import Meta, Sender
from ...storage.store import Store
from ...storage.tasks import TaskList
from ..config.settings import Config
from ..sessions.state_changes import find_session_or_operator
from ..supervisor.batches import BATCH
from ..supervisor.loop_guard import next_hop
from .attempts import fail_tasks
from .dependencies import review_tasks
from .tallies import open_tally


def add_tasks(
    store: Store,
    config: Config,
    queue: str,
    asker: Sender,
    bodies: Sequence[str],
    after: Sequence[str],
    delay: float,
    meta: Meta,
) -> int:
    """Add a task for each body, and return the first task's serial. The others follow it."""
    chain = next_hop(store, config, asker.id).chain
    stored = store.queues.get(queue)
    assert stored
    open_tally(store, queue)
    serial, number = store.tasks.reserve(queue, len(bodies)), stored.total + 1
    shared = (
        queue,
        asker.id,
        asker.label,
        store.stamp,
        chain.hops,
        chain.origin,
        store.now + delay,
    )
    size = max(1, BATCH // max(1, len(after)))
    batches = ((start, bodies[start : start + size]) for start in range(0, len(bodies), size))
    first, *others = (
        TaskList(serial + start, number + start, *shared, tuple(after), meta, as_json(batch))
        for start, batch in batches
    )
    store.tasks.add_lists(others)
    unpack_task_list(store, config, first)
    return serial


def unpack_task_list(store: Store, config: Config, task_list: TaskList) -> None:
    """Give each task of a list its own row, and apply its delay, dependencies and loop guard."""
    ids = store.tasks.unpack(task_list)
    if task_list.due > store.now:
        store.timers.set("task-delay", ids[0], task_list.due - store.now, detail=ids[-1])
    if find_session_or_operator(store, task_list.asker_id) is None:
        store.timers.set("asker-deleted", task_list.asker_id)
    elif 0 < config.wake.max_hops < task_list.hops:
        cause = "The loop guard stopped it: agents had woken each other too many times in a row."
        fail_tasks(store, config, list(store.tasks.get_all(ids).values()), cause)
    elif task_list.after:
        review_tasks(store, config, ids)
