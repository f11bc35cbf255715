"""Whoever has an inbox: a session, or the operator."""

from ...storage.addresses import OPERATOR
from ...storage.records import Session, SessionSnapshot
from ...storage.store import Store

# The operator has an inbox and a Page, but no row.
THE_OPERATOR = Session(OPERATOR, OPERATOR, OPERATOR, "external", "", 0, state="working")


def find_session_or_operator(store: Store, id: str) -> Session | None:
    """The session with this id, or the operator."""
    return THE_OPERATOR if id == OPERATOR else store.sessions.get(id)


def snapshot_of(store: Store, id: str) -> SessionSnapshot | None:
    if id == OPERATOR:
        return SessionSnapshot(THE_OPERATOR, None, is_asking=True, is_asked=True, is_in_rooms=False)
    return store.sessions.snapshot(id)
