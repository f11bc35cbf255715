"""How a task fails, and how a failed one comes to wait again."""

from collections import defaultdict
from collections.abc import Sequence

from attrs import evolve

from ...storage.addresses import message_id
from ...storage.records import StoredBlocker
from ...storage.store import Store
from ...storage.tasks import FailedBy, Task
from ..base.config import Config
from ..supervisor.liveness import Blocker
from ..supervisor.notices import block_requests


def fail_tasks(
    store: Store,
    config: Config,
    tasks: Sequence[Task],
    cause: str,
    by: FailedBy = "",
    after: str = "",
) -> None:
    """Fail tasks. Their requests stay pending behind the blocker `gave-up`, for a retry.

    `after` is the request that they came after, if its failure is the reason. However many tasks
    one failure takes with it, directly or through others, each asker gets one notice of it.
    """
    by_asker: defaultdict[str, list[Task]] = defaultdict(list)
    for task in tasks:
        failed = evolve(task, state="failed", cause=cause, failed_by=by, settled_at=store.stamp)
        store.tasks.save(task, failed)
        by_asker[task.asker_id].append(task)
    origin = _origin_of(store, after) if after else tasks[0].id
    for asker_id, own in by_asker.items():
        _give_up(store, config, own, cause, f"{asker_id} {origin}", may_be_told=bool(after))
    store.requests.alert_dependants([task.id for task in tasks])


def _origin_of(store: Store, failed_id: str) -> str:
    """Return the id of the request that failed first, in the chain that led to this one."""
    blockers = store.requests.blockers([failed_id])[failed_id]
    key = next((blocker.cause for blocker in blockers if blocker.reason == "gave-up"), "")
    return key.rpartition(" ")[2] or failed_id


def _give_up(
    store: Store, config: Config, tasks: list[Task], cause: str, key: str, *, may_be_told: bool
) -> None:
    """Give one asker's tasks their blockers, which share a notice and have `key` as `cause`."""
    ids = sorted(task.id for task in tasks)
    # A notice that was sent before a task was added says nothing about that task.
    newest = message_id(int(ids[-1].removeprefix("req_"), 16))
    told = store.requests.caused_by(key, told_after=newest) if may_be_told else None
    if told is None:
        first, *ids = ids
        has_others = ids or store.tasks.dependants(first, "", 1)
        detail = f"{cause} Other tasks fail with it." if has_others else cause
        requests = list(store.requests.get_all([first]).values())
        block_requests(store, config, requests, Blocker("gave-up", detail, key))
        told = store.requests.blockers([first])[first][0] if ids else None
    if told:
        shared = [StoredBlocker(id, "gave-up", key, cause, told.message_id, "") for id in ids]
        store.requests.add_blockers(shared)
        store.changes.sessions.add(tasks[0].asker_id)


def reopen_task(store: Store, failed: Task) -> None:
    """Make a failed task wait again, with all its attempts and at its old place in the order."""
    waiting = evolve(failed, state="waiting", attempts=0, cause="", settled_at="")
    store.tasks.save(failed, evolve(waiting, is_dismissed=False, failed_by=""))
    store.tasks.clear_blockers(failed.id)
    store.requests.alert_dependants([failed.id])
