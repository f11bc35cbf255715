"""Registering a session whose process moot did not start."""

import re
from functools import partial

from attrs import evolve

from ....storage.addresses import inbox_of
from ....storage.errors import MootError
from ....storage.project_names import in_text, local, stored
from ....storage.read_positions import Ack
from ....storage.records import Environment, Session
from ....storage.store import Store
from ...base.validation import check_session_name
from ...sessions import events, state_changes
from ...sessions.state_changes import apply_events
from ...sessions.views import SessionInfo, details_of
from ..caller import Caller, forbidden
from ..lookup import stored_in_each_project, stored_name
from . import session_creation
from .base import ConversationId, Folder, Inheriting, Label, method
from .session_creation import NewSession, SearchPath, commit_with_token, free_name, new_session_name

_SHORT_ID = re.compile("[0-9a-f]{8}")  # as lists show it
_UUID = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@method("session.register", "operator", also=["enrol"])
class Register(Inheriting[NewSession]):
    """Finds the external session with this `id`, or without one this `name`, or else makes it.

    If another session has the name, a number is added. With a `pid`, one that had ended by itself
    lives again. Its children get the variables in `environment`.

    An `enrol` token finds only what it has registered from the same machine, first of all by its
    `conversation`. Its `path` and `environment` are ignored, and it chooses only a UUID as an id.
    """

    id: Label = ""
    name: str = ""
    pid: int = 0
    conversation: ConversationId = ""
    cwd: Folder = ""
    path: SearchPath = ""

    def find_existing(self, store: Store, caller: Caller) -> Session | None:
        """Return the session that this call would register again, or None."""
        if not self.id:
            name = stored_name(store, caller.project, self.name, store.sessions.named)
            return store.sessions.named(name)
        if found := store.sessions.get(self.id):
            return found
        # An exact id outranks every other way to name a session, so it would take that one's mail.
        if shadowed := self._find_shadowed(store, caller.project):
            if self.name in ("", local(shadowed.name)):
                return shadowed
            raise self._id_taken_error(shadowed)
        return None

    def _find_enrolled(self, store: Store, caller: Caller) -> Session | None:
        """Return the existing session, but refuse anyone else's, as the caller gets its token."""
        token_name, conversation = caller.grant.name, self.conversation
        found = store.sessions.enrolled_with(token_name, conversation) if conversation else None
        found = found or self.find_existing(store, caller)
        if found and (found.enrolled_by, found.machine) != (token_name, caller.machine):
            raise forbidden("That session was not registered with this token from this machine.")
        if found and found.token_generation:
            raise forbidden("The operator has shut that session out, by rotating its token.")
        return found

    def _find_shadowed(self, store: Store, project: str) -> Session | None:
        """Return the session that `id` refers to as a name or as a short id, or None."""
        prefixed = store.sessions.with_id_prefix(self.id, 1) if _SHORT_ID.fullmatch(self.id) else []
        return store.sessions.named(stored(project, self.id)) or next(iter(prefixed), None)

    async def run(self, caller: Caller) -> NewSession:
        session = await commit_with_token(self, caller, partial(self._apply, caller))
        if self.environment:
            await caller.services.environments.sweep()
        return session

    def _apply(self, caller: Caller, store: Store, environment: Environment) -> SessionInfo:
        """Find or add the session, and store its environment, process and conversation."""
        find = self._find_enrolled if caller.is_restricted else self.find_existing
        session, config = find(store, caller) or self._add(store, caller), caller.config
        if session.mode == "external" and not caller.is_restricted:
            session = apply_events(
                store, config, session, self.environment_event(caller, environment)
            )
        if self.pid:
            if session.ended and session.reason != "killed":
                session = state_changes.revive(store, config, session)
            process = session_creation.process_event(caller, self.pid)
            session = apply_events(store, config, session, process)
        conversation = events.conversation_set(self.conversation or session.conversation)
        return details_of(apply_events(store, config, session, conversation))

    def _may_use_id(self, store: Store, caller: Caller, name: str) -> bool:
        """Return whether a new session may have `id`, which would shadow a name in any project."""
        if caller.is_restricted:
            return bool(_UUID.fullmatch(self.id))
        across = stored_name(store, caller.project, self.id, store.sessions.named)
        namesakes = [across, *stored_in_each_project(store, self.id)]
        if not (shadowed := next(filter(None, map(store.sessions.named, namesakes)), None)):
            return True
        if name != stored(caller.project, self.id):  # then the id could not find it again
            raise self._id_taken_error(shadowed)
        return False

    def _id_taken_error(self, other: Session) -> MootError:
        name = in_text(other.name)
        return MootError("name-taken", f"The id {self.id} already stands for the session {name}.")

    def _add(self, store: Store, caller: Caller) -> Session:
        """Add an external session, with the requested id if the caller may use it."""
        id = self.id or caller.services.new_id()
        check_session_name(id)
        check_session_name(self.name or id)
        name = new_session_name(store, caller, self.name or id)
        if self.id:  # without one, it has to be found again by this very name
            name = free_name(store, name)
        if self.id and not self._may_use_id(store, caller, name):
            id = caller.services.new_id()
        inbox = inbox_of(id)  # a deleted session may have had this id, and its mail is not missed
        state_changes.empty_inbox(store, id, through=store.streams.get(inbox).last_seq)
        store.positions.ack(id, [Ack(inbox, through=store.streams.get(inbox).last_seq)])
        session = Session(id, name, local(name), "external", store.stamp, store.wall_time)
        path = "" if caller.is_restricted else self.path
        origin = {"machine": caller.machine, "enrolled_by": caller.grant.name}
        return state_changes.add(store, evolve(session, cwd=self.cwd, path=path, **origin))
