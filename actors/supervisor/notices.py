"""Stores blockers with the requests that they block, and sends each asker one notice for each.

A session may have thousands of open requests, so they are handled in batches.
"""

from collections.abc import Collection, Sequence

from ...storage.addresses import OPERATOR, inbox_of, readable, serial_of
from ...storage.project_names import in_text
from ...storage.records import DAEMON, Draft, Receipt, Request, Session, StoredBlocker
from ...storage.store import Store
from ..base.validation import in_command
from ..config.settings import Config
from . import blockers
from .batches import BATCH, continue_if_full
from .blockers import ACCURATE, FROM_STATE, RETRIED, TAKES_TASK_BACK, Blocker, Why
from .loop_guard import next_hops, project_of_reader


def block_requests(
    store: Store, config: Config, requests: Sequence[Request], blocker: Blocker
) -> None:
    """Store a blocker that these requests do not have yet, and tell their askers."""
    reason, detail, cause = blocker.reason, blocker.detail, blocker.cause
    if reason in TAKES_TASK_BACK and not cause:  # a blocker with a cause is not about the holder
        requests = _drop_tasks(store, requests, reason, detail)
    told = _send_notices(store, config, [(request, blocker) for request in requests])
    stored = [
        StoredBlocker(request.id, reason, cause, detail, notice.id, request.target_id)
        for request, notice in zip(requests, told, strict=True)
    ]
    store.requests.add_blockers(stored)


def sync_blockers(
    store: Store, config: Config, target: Session, also_clear: Collection[str] = ()
) -> None:
    """Bring the stored blockers of the requests to a session into line with its state."""
    gone = set(FROM_STATE) - {blocker.reason for blocker in blockers.session_blockers(target)}
    store.requests.clear_blockers(target.id, sorted({*gone, *also_clear}))
    for blocker in blockers_to_report(target):
        untold = store.requests.unblocked_for(target.id, [blocker.reason], BATCH)
        block_requests(store, config, untold, blocker)
        continue_if_full(store, untold, "review", target.id)


def abandon_requests(store: Store, config: Config, dormant: Session, detail: str) -> None:
    """Tell those who asked a session before it went dormant that nothing will wake it for them."""
    untold = store.requests.unblocked_for(dormant.id, ["failed-unreturned"], BATCH)
    abandoned = [r for r in untold if serial_of(r.message_id) <= dormant.dormant_through]
    block_requests(store, config, abandoned, Blocker("failed-unreturned", detail))
    continue_if_full(store, abandoned, "abandon", dormant.id, detail)


def cancel_requests_to(store: Store, config: Config, deleted_id: str, through: str) -> None:
    """Cancel the requests to a deleted session, up to the request with the id `through`.

    A later session may take the same id, and its requests stay open.
    """
    batch = [r for r in store.requests.pending_for(deleted_id, BATCH) if r.id <= through]
    requests = _drop_tasks(store, batch, "deleted", "Its holder was deleted.")
    stored = store.requests.blockers([request.id for request in requests])
    knowing = {id for id, known in stored.items() if any(b.reason in ACCURATE for b in known)}
    blocked = [(request, Why.DELETED.about(request.target_name)) for request in requests]
    told = _send_notices(store, config, blocked, knowing)
    store.requests.cancel_all(requests, [notice.id for notice in told])
    continue_if_full(store, batch, "deleted", deleted_id, detail=through)


def _drop_tasks(
    store: Store, requests: Sequence[Request], reason: str, detail: str
) -> list[Request]:
    """Take tasks from their holder, since another can answer them. Return the other requests."""
    taken = [r for r in requests if r.queue and not _keeps_task(store, r, reason)]
    store.tasks.drop(taken, reason, detail)
    ids = {task.id for task in taken}
    return [request for request in requests if request.id not in ids]


def _keeps_task(store: Store, task: Request, reason: str) -> bool:
    """Return whether a holder keeps its task in spite of a blocker.

    A stalled member keeps it, since moot cannot end the member to keep it from going on. An
    unreachable worker on its queue's only host keeps it, since no other worker could start.
    """
    if reason == "stalled":
        return not store.queues.is_a_worker(task.target_id)
    if reason != "unreachable":
        return False
    queue = store.queues.get(task.queue)
    return bool(queue and len(queue.hosts) == 1 and store.queues.is_a_worker(task.target_id))


def blockers_to_report(target: Session) -> list[Blocker]:
    """Return a session's blockers, except those that a retry in progress may clear."""
    retried = RETRIED if target.state == "working" else ()
    return [b for b in blockers.session_blockers(target) if b.reason not in retried]


def _send_notices(
    store: Store,
    config: Config,
    blocked: Sequence[tuple[Request, Blocker]],
    quietly: Collection[str] = (),
) -> list[Receipt]:
    """Mail each asker a notice. Those for the requests in `quietly` wake nobody."""
    hops = next_hops(store, config, [request.asker_id for request, _ in blocked])
    askers = {request.asker_name for request, _ in blocked}
    viewers = {name: project_of_reader(store, name) for name in askers}
    drafts: list[Draft] = []
    for request, blocker in blocked:
        notice, (chain, may_wake) = blocker.notice_for(request), hops[request.asker_id]
        text = readable(f"{notice.detail} {notice.guidance}", viewers[request.asker_name])
        body = f"No answer to {request.id} ({notice.reason}, {notice.trust}). {text}"
        draft = Draft(
            inbox_of(request.asker_id),
            body,
            DAEMON,
            no_reply=True,
            kind="notice",
            request_id=request.id,
            wakes=may_wake and request.id not in quietly,
            chain=chain,
        )
        drafts.append(draft)
    return store.messages.append_all(drafts)


def tell_watchers(store: Store, config: Config, before: Session, after: Session) -> None:
    """Tell a session's watchers that it has stopped working, and its parent if it crashed."""
    # The message adds a hop, or two sessions that watch each other could go on for ever.
    if not (status := _watched_status(after)) or status == _watched_status(before) or before.ended:
        return
    watcher_ids = store.watches.take(after.id)
    parent_id = _parent_to_tell(store, after) if after.reason == "exited" else ""
    ids = sorted({*watcher_ids, parent_id} - {""})
    if not ids:
        return
    hops, readers = next_hops(store, config, ids), store.sessions.get_all(ids)
    drafts: list[Draft] = []
    for id in ids:
        text = _format_crash(after) if id == parent_id else f"{in_text(after.name)} {status}."
        reader = readers[id].name if id in readers else OPERATOR
        body = readable(text, project_of_reader(store, reader))
        chain, wakes = hops[id]
        drafts.append(Draft(inbox_of(id), body, DAEMON, no_reply=True, wakes=wakes, chain=chain))
    store.messages.append_all(drafts)


def _watched_status(session: Session) -> str:
    """Return the phrase that tells watchers a session's state, or "" if it works or is about to."""
    if session.ended:
        return f"has ended ({session.reason})"
    if session.state == "needs-input":
        return "needs input"
    return "" if session.state == "working" or session.must_run or session.retry_at else "is idle"


def _parent_to_tell(store: Store, crashed: Session) -> str:
    """Return the id of the parent to tell of a crash, or "". Scripts and askers find out anyway."""
    parent = store.sessions.get(crashed.parent_id) if crashed.parent_id else None
    if not parent or parent.ended or not blockers.is_agent_cli(parent):
        return ""
    if store.queues.is_a_worker(crashed.id):
        return ""  # its queue tries again
    return "" if store.requests.has_asked(parent.id, crashed.id) else parent.id


def _format_crash(child: Session) -> str:
    name, word = in_text(child.name), in_command(child.name)
    return (
        f"Your child {name} has crashed: {child.cause}. `moot session logs {word}` has its "
        f"output, and `moot session resume {word}` starts it again."
    )
