"""Finds cycles of waits. The target of a cycle's newest request has to break it."""

from collections import defaultdict
from collections.abc import Sequence

from attrs import evolve

from ...storage.project_names import in_text
from ...storage.records import Request
from ...storage.store import Store
from ..config.settings import Config
from .blockers import Blocker, Notice, Why
from .notices import block_requests

Cycle = Sequence[Request]


def cycle_to_break(session_id: str, waits: Sequence[Request]) -> Cycle:
    """Return the cycle that a session has to break, if any, given the waits in order of age.

    The cycle starts with the session's own request, and ends with the request put to it.
    """
    # Replay the waits in order, and keep the path to everyone whom the session waits on.
    reached: dict[str, list[Request]] = {session_id: []}
    asked_by: defaultdict[str, list[Request]] = defaultdict(list)
    for wait in waits:
        if wait.asker_id == wait.target_id:  # it holds a task of its own, and waits for nobody
            continue
        if wait.target_id == session_id and wait.asker_id in reached:
            return [*reached[wait.asker_id], wait]
        asked_by[wait.asker_id].append(wait)
        frontier = [wait] if wait.asker_id in reached else []
        for step in frontier:
            if step.target_id not in reached:
                reached[step.target_id] = [*reached[step.asker_id], step]
                frontier += asked_by[step.target_id]
    return []


def cycle_names(cycle: Cycle) -> tuple[str, ...]:
    return (cycle[0].asker_name, *(request.target_name for request in cycle))


def deadlock_blocker(cycle: Cycle) -> Blocker:
    path, newest = " -> ".join(map(in_text, cycle_names(cycle))), cycle[-1]
    return Why.DEADLOCK.about(newest.asker_name, path, cause=newest.id)


def deadlock_notice(cycle: Cycle, blocker: Blocker) -> Notice:
    return evolve(blocker.notice_for(cycle[0]), cycle=cycle_names(cycle))


def is_reported(store: Store, cycle: Cycle) -> bool:
    """Return whether the session that has to break a cycle has been told of it."""
    mine, newest = cycle[0], cycle[-1]
    blockers = store.requests.blockers([mine.id])[mine.id]
    return any((b.reason, b.cause) == ("deadlock", newest.id) for b in blockers)


def report_deadlock(store: Store, config: Config, cycle: Cycle) -> None:
    """Tell the session that has to break the cycle, unless it has been broken meanwhile."""
    mine, newest = cycle[0], cycle[-1]
    ends = store.requests.get_all([mine.id, newest.id]).values()
    if [request.status for request in ends] == ["pending"] * 2 and not is_reported(store, cycle):
        block_requests(store, config, [mine], deadlock_blocker(cycle))
