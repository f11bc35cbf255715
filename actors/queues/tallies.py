"""The result of a queue that has settled, which is counted from when it was last given work.

The write that settles a queue's last open task sets the timer `queue-settled`. Its handler stores
the result once for each alert target that there is at that moment, and closes the tally in the same
transaction. So a result is neither lost nor repeated, and a later target gets no old one.
"""

from collections.abc import Callable, Collection

from attrs import evolve

from ...storage.database import timestamp
from ...storage.queue_results import QueueResult, Tally
from ...storage.queues import Queue
from ...storage.records import Timer
from ...storage.store import Store
from ...storage.tasks import SETTLING_SECONDS
from ...storage.usage import meter_id
from ..config.settings import seconds
from ..sessions.transaction_context import Context

_RESULTS_PER_HOUR = 3  # further ones wait until the queue has been settled for a long while
_LONG_WHILE_SECONDS = 900


def open_tally(store: Store, name: str) -> None:
    """Note the totals of a queue that is about to get work, unless its last work is unreported."""
    queue = store.queues.get(name)
    if queue is None or queue.waiting or queue.under_way:
        return
    if not (tally := store.queue_results.tally(name)).since:
        spent = store.meters.get(meter_id("queue", name)).spending
        totals = (queue.done, queue.landed, queue.cancelled, spent.tokens or 0, spent.cost_usd or 0)
        store.queue_results.save_tally(Tally(name, store.stamp, *totals, tally.reported_at))


def report_result(
    targets: Callable[[], Collection[str]], context: Context, store: Store, timer: Timer
) -> None:
    """Store a queue's result for each alert target, once the queue has stayed settled."""
    queue, tally = store.queues.get(timer.key), store.queue_results.tally(timer.key)
    if queue is None or queue.is_deleted or queue.waiting or queue.under_way or not tally.since:
        return
    recent = [moment for moment in tally.reported_at if moment > store.now - 3600]
    delay = seconds(context.config.alerts.delay)
    if len(recent) >= _RESULTS_PER_HOUR:
        delay = max(delay, _LONG_WHILE_SECONDS)
    settled_for = store.now - queue.changed_at
    # A run's cost is known only when it is over, which is after its worker has answered.
    awaits_cost = settled_for < _LONG_WHILE_SECONDS and store.queues.taker_ids(queue.name, "worker")
    if settled_for < delay or awaits_cost:
        store.timers.set(timer.kind, timer.key, max(delay - settled_for, SETTLING_SECONDS))
        return
    store.queue_results.owe(targets(), _result_of(store, queue, tally))
    store.queue_results.save_tally(evolve(tally, since="", reported_at=(*recent, store.now)))


def _result_of(store: Store, queue: Queue, tally: Tally) -> QueueResult:
    spent = store.meters.get(meter_id("queue", queue.name)).spending
    return QueueResult(
        queue.name,
        tally.since,
        timestamp(queue.changed_at + store.wall_time - store.now),
        done=queue.done - tally.done,
        failed=queue.failed and store.queue_results.count_failed(queue.name, tally.since),
        cancelled=queue.cancelled - tally.cancelled,
        tokens=(spent.tokens or 0) - tally.tokens or None,
        cost_usd=round((spent.cost_usd or 0) - tally.cost_usd, 9) or None,
        landed=queue.landed - tally.landed if queue.workspace else None,
    )
