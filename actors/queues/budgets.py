"""Stops a queue while its budget is spent, or one above its workers, and tells its askers."""

from collections.abc import Callable
from functools import partial

from attrs import evolve

from ...storage.queues import Queue
from ...storage.records import Session
from ...storage.store import Store
from ...storage.usage import meter_id
from ..config.settings import Config
from ..supervisor.batches import BATCH
from ..supervisor.blockers import over_budget
from ..supervisor.notices import block_requests


def step_for_budget(store: Store, config: Config, queue: Queue) -> Callable[[], None] | None:
    spent = _spent_budget(store, queue) if queue.waiting else ""
    if spent != queue.over_budget:
        return partial(_note, store, queue, spent)
    cause = meter_id("queue", queue.name)
    if spent and (ids := store.tasks.first_of_each_untold_asker(queue.name, cause, BATCH)):
        tasks = list(store.requests.get_all(ids).values())
        blocker = evolve(over_budget("queue", queue.name, spent), cause=cause)
        return partial(block_requests, store, config, tasks, blocker)
    return None


def _spent_budget(store: Store, queue: Queue) -> str:
    if not store.meters.any_is_spent():
        return ""
    if template := store.queues.template(queue.name):
        parent_id = parent_of_workers(store, queue, template)
        return store.meters.spent_above(evolve(template, name="", parent_id=parent_id))
    own = store.meters.get(meter_id("queue", queue.name))
    return own.id if own.is_spent else ""


def parent_of_workers(store: Store, queue: Queue, template: Session) -> str:
    """If the chosen one was deleted it is the queue's maker, whose budget they must not escape."""
    living = store.sessions.get_all([template.parent_id, queue.owner_id])
    return next((id for id in (template.parent_id, queue.owner_id) if id in living), "")


def _note(store: Store, queue: Queue, spent: str) -> None:
    store.meters.begin_occurrence(spent)
    store.queues.save(queue, evolve(queue, over_budget=spent))
    store.requests.clear_blockers_caused_by(meter_id("queue", queue.name))
