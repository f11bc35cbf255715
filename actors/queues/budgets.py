"""The budgets that cover a queue's workers."""

from attrs import evolve

from ...storage.queues import Queue
from ...storage.records import BudgetStop, Session
from ...storage.store import Store
from ...storage.usage import meter_id
from ..config.settings import Config
from ..sessions.budget_gate import find_stop
from .workers import parent_of_workers


def possible_workers(store: Store, queue: Queue) -> list[Session]:
    """Return a nameless draft of a worker for each of a queue's agents."""
    if not (template := store.queues.template(queue.name)):
        return []
    first = evolve(template, name="", parent_id=parent_of_workers(store, queue, template))
    return [first, *(evolve(first, agent=other.name) for other in queue.fallbacks)]


def find_budget_stop(store: Store, config: Config, queue: Queue) -> BudgetStop | None:
    """Return the stop that its own budget or an ancestor's puts on a queue, if any."""
    if not store.meters.any_has_a_budget():
        return None
    if workers := possible_workers(store, queue):
        return find_stop(config, store.meters.with_budgets_above(workers[0]), workers)
    return find_stop(config, [store.meters.get(meter_id("queue", queue.name))], [])
