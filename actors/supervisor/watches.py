"""Tells those who look after a session, but have asked it nothing, what has become of it."""

from ...storage.addresses import OPERATOR, inbox_of, readable
from ...storage.naming import in_text
from ...storage.records import DAEMON, Draft, Session
from ...storage.store import Store
from ..base.config import Config
from ..base.names import in_command
from .liveness import is_agent_cli
from .loop_guard import next_hops, project_of_reader


def tell_watchers(store: Store, config: Config, before: Session, after: Session) -> None:
    """It adds a hop, or two sessions that watch each other could go on for ever."""
    if not (news := _news_of(after)) or news == _news_of(before) or before.ended:
        return
    watcher_ids = store.watches.take(after.id)
    parent_id = _parent_to_tell(store, after) if after.reason == "exited" else ""
    ids = sorted({*watcher_ids, parent_id} - {""})
    if not ids:
        return
    hops, readers = next_hops(store, config, ids), store.sessions.get_all(ids)
    drafts: list[Draft] = []
    for id in ids:
        text = _crash(after) if id == parent_id else f"{in_text(after.name)} {news}."
        body = readable(
            text, project_of_reader(store, readers[id].name if id in readers else OPERATOR)
        )
        chain, wakes = hops[id]
        drafts.append(Draft(inbox_of(id), body, DAEMON, no_reply=True, wakes=wakes, chain=chain))
    store.messages.append_all(drafts)


def _news_of(session: Session) -> str:
    """Empty while it works, or is about to."""
    if session.ended:
        return f"has ended ({session.reason})"
    if session.state == "needs-input":
        return "needs input"
    return "" if session.state == "working" or session.must_run or session.retry_at else "is idle"


def _parent_to_tell(store: Store, crashed: Session) -> str:
    """A script knows its children's ends by its own means, and an asker gets a notice."""
    parent = store.sessions.get(crashed.parent_id) if crashed.parent_id else None
    if not parent or parent.ended or not is_agent_cli(parent):
        return ""
    if store.queues.is_a_worker(crashed.id):
        return ""  # its queue tries again
    return "" if store.requests.has_asked(parent.id, crashed.id) else parent.id


def _crash(child: Session) -> str:
    name, word = in_text(child.name), in_command(child.name)
    return (
        f"Your child {name} has crashed: {child.cause}. `moot session logs {word}` has its "
        f"output, and `moot session resume {word}` starts it again."
    )
