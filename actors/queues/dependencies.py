"""Dependencies: the requests that a task comes after.

A task is blocked until it has all their answers. It fails when one of them fails or is cancelled,
and waits again when that one is retried.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

from attrs import evolve

from ...storage.addresses import OPERATOR
from ...storage.project_names import in_text
from ...storage.store import Store
from ...storage.tasks import Task
from ..config.settings import Config
from ..supervisor.batches import BATCH, continue_if_full
from ..supervisor.loop_guard import send_system_message
from .attempts import fail_tasks, reopen_task
from .tallies import open_tally


def review_dependants(store: Store, config: Config, request_id: str, beyond: str = "") -> None:
    """Review a batch of the tasks that come after a request. A timer goes on with the rest."""
    if ids := store.tasks.dependants(request_id, beyond, BATCH):
        continue_if_full(store, ids, "dependants", request_id, detail=ids[-1])
        review_tasks(store, config, ids)


def review_tasks(store: Store, config: Config, ids: Sequence[str]) -> None:
    """Block, unblock, fail or reopen tasks, according to the state of their dependencies."""
    unmet = store.tasks.unmet_dependencies(ids)
    dependencies = {id for some in unmet.values() for id in some}
    answered, hopeless = classify_dependencies(store, dependencies)
    store.tasks.mark_dependencies_met(ids, answered)
    doomed: defaultdict[str, list[Task]] = defaultdict(list)
    for task in store.tasks.get_all(ids).values():
        lacking = [id for id in unmet[task.id] if id not in answered]
        lost = next((id for id in lacking if id in hopeless), "")
        store.tasks.save(task, task := evolve(task, is_blocked=bool(lacking)))
        if lost and task.state == "waiting":
            doomed[lost].append(task)
        elif not lost and task.state == "failed" and task.failed_by == "dependency":
            open_tally(store, task.queue)
            reopen_task(store, task)
    for lost, tasks in doomed.items():
        fail_tasks(store, config, tasks, hopeless[lost], by="dependency", after=lost)
        for asker_id, queue in sorted({(task.asker_id, task.queue) for task in tasks}):
            _wake_for_quiet_answers(store, asker_id, queue)


def _wake_for_quiet_answers(store: Store, asker_id: str, queue: str) -> None:
    """Wake an asker whose last open tasks have failed under a notice that it has already had.

    Answers that came meanwhile did not wake it, since more were expected then.
    """
    if asker_id == OPERATOR or store.tasks.open_from(asker_id, 1, queue):
        return
    run = store.runs.of_session(asker_id)
    shown = run.claimed if run else ()
    has_mail = store.backlogs.most_urgent(asker_id, shown, 1)
    if has_mail and not store.backlogs.oldest_waking_serial(asker_id, shown):
        send_system_message(store, asker_id, f"Your tasks in {in_text(queue)} are settled.")


def classify_dependencies(store: Store, ids: Collection[str]) -> tuple[set[str], dict[str, str]]:
    """Return the ids that are answered, and the ids that never will be, each with its cause."""
    requests, tasks = store.requests.get_all(ids), store.tasks.get_all(ids)
    answered = {id for id, r in requests.items() if r.status == "answered" and not r.is_failed}
    hopeless: dict[str, str] = {}
    for id in ids:
        if id not in requests or requests[id].status == "cancelled":
            hopeless[id] = f"It comes after {id}, which was cancelled."
        elif requests[id].is_failed or (id in tasks and tasks[id].state == "failed"):
            hopeless[id] = f"It comes after {id}, which failed."
    return answered, hopeless
