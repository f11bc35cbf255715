"""The caller of a method, and what it may access. Each connection has one `Caller`."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Collection
from copy import copy
from itertools import count
from typing import TypeVar

from ...storage.addresses import (
    INBOX,
    NAMED_PREFIX,
    OPERATOR,
    ROOM,
    SYSTEM_TOPICS,
    inbox_of,
    readable,
)
from ...storage.errors import MootError
from ...storage.hosts import Host
from ...storage.idempotency_keys import CallerKey
from ...storage.project_names import DEFAULT, in_text, project_of, stored
from ...storage.records import Sender, Session
from ...storage.sessions import run_tokens_key
from ...storage.store import Store
from ..base.codec import encoder_for
from ..base.validation import check_topic
from ..config.settings import Config
from ..kernel.actor import logger
from ..mail.claims import IsGone
from ..sessions.state_changes import find_session_or_operator
from ..sessions.transaction_context import Context
from ..streams.stream_actor import Feed
from ..supervisor.open_waits import DeletionWatch
from ..wakes.wake_actor import WakeActor
from .grants import Grant, Role
from .lookup import (
    OnlyProject,
    find_project,
    find_recipient,
    find_room,
    find_session,
    is_accessible,
    outside_project_error,
    project_at,
    stored_topic,
)
from .services import Services
from .tokens import BROWSER_PREFIX, claimed_run, digest_of, matches

T = TypeVar("T")


def forbidden(message: str) -> MootError:
    return MootError("forbidden", message)


def invalid(message: str) -> MootError:
    return MootError("invalid", message)


def _run_abandoned() -> MootError:
    message = "This run was given up while its machine was away, so its token is void."
    return MootError("unauthorized", f"{message} Stop working.")


class Caller:
    """The identity, rights and project of whoever calls a method.

    A session is always in its own project, and only the operator chooses one. A named token acts as
    the operator, but only in its role's methods and its grant's project. `is_restricted` means that
    the caller does not have the operator's own token.
    """

    def __init__(
        self, services: Services, sender: Sender, grant: Grant | None = None, project: str = ""
    ) -> None:
        self.services = services
        self.sender = sender
        self.grant = grant = grant or Grant()
        self.id = sender.id
        self.is_operator = sender.id == OPERATOR
        self.role: Role = grant.role if self.is_operator else "session"
        self.is_restricted = grant.role != "operator"
        self.project = project if self.is_operator else project_of(sender.name)
        if grant.project is not None:
            self.project = OnlyProject(grant.project)
        self.machine = services.machine  # the machine that it calls from
        self.encode = encoder_for(self.project)
        self.feeds: dict[str, Feed] = {}
        self.feed_numbers = count(1)
        self._connection = self
        self._may_have_claims = False
        self._gone = False
        self._undo: Callable[[], None] | None = None

    @property
    def config(self) -> Config:
        return self.services.settings.current

    def context(self) -> Context:
        return self.services.context()

    def read(self, query: Callable[[Store], T]) -> Awaitable[T]:
        return self.services.storage.read(query)

    @classmethod
    async def with_token(cls, services: Services, token: str, pid: int) -> Caller:
        """Return the caller that a token identifies, or raise `unauthorized`."""
        if token.startswith(BROWSER_PREFIX):
            grant = services.tokens.browsers.grant(token, services.clock.wall())
            return cls(services, Sender(OPERATOR), grant)
        if token.startswith(NAMED_PREFIX) and (grant := await _named_grant(services, token)):
            return cls(services, Sender(OPERATOR, pid=pid), grant)
        holder, run = services.tokens.claimed_holder(token), claimed_run(token)
        revoked = services.tokens.revocations.event(run_tokens_key(holder) if run else holder)
        if holder == OPERATOR:
            return cls(services, Sender(OPERATOR, pid=pid), Grant(revoked=revoked))
        session = holder and await services.storage.read(lambda store: store.sessions.get(holder))
        if session and matches(token, services.tokens.of_session(session)):
            grant = Grant("session", revoked=revoked)
        elif session and matches(token, services.tokens.of_run(session, run)):
            if run <= session.revoked_up_to_run:
                raise _run_abandoned()
            grant = Grant("session", revoked=revoked, run=run)
        else:
            why = "The token is missing, wrong or revoked, or its session was deleted."
            raise MootError("unauthorized", f"{why} Check MOOT_TOKEN.")
        return cls(services, Sender(session.id, session.name), grant)

    async def acting_as(self, target: str) -> Caller:
        """Return a caller for the session `target`. Only the operator may act as another."""
        if self.role not in ("operator", "session"):
            raise forbidden("Only the operator may act as a session.")
        other = await self.read(lambda store: find_recipient(store, self.project, target))
        if other.id == self.id:
            return Caller(self.services, self.sender, self.grant, self.project)
        if not self.is_operator:
            raise forbidden("Only the operator may act as a session.")
        return Caller(self.services, Sender(other.id, other.name), self.grant)

    async def in_project(self, name: str, folder: str = "", repository: str = "") -> Caller:
        """Return this caller in the named project or, without a name, in that of the folder."""

        def find(store: Store) -> str:
            if name:
                return find_project(store, name)
            return project_at(store.projects.all(), folder, repository)

        if self.grant.project is not None and name not in ("", own := self.project or DEFAULT):
            raise forbidden(f"This token is only for the project {own}.")
        if not (self.is_operator and (name or folder)) or self.grant.project is not None:
            return self
        return Caller(self.services, self.sender, self.grant, await self.read(find))

    def listed_project(self, all_projects: bool) -> str | None:
        """Return the project that a listing is limited to, or None for every project."""
        return None if all_projects and self.grant.project is None else self.project

    def audit(self, action: str, store: Store | None = None) -> None:
        """Write to the audit log that this caller did `action`.

        With a `store`, the entry is written after the commit, even if the caller has disconnected.
        So call this only when nothing more can be refused.
        """
        if not self.is_operator:
            who = f"The session {self.sender.name} ({self.id})"
        elif self.grant.name:
            who = f"The token {self.grant.name}"
        else:
            via = "a browser" if self.grant.is_browser else self.sender.public_id
            who = f"The operator ({via})"
        line = readable(f"{who} {action}.")
        if store:
            store.changes.audit_entries.append(line)
        else:
            logger.info("%s", line)

    def unless_abandoned(self, step: Callable[[Store], T]) -> Callable[[Store], T]:
        """Wrap a step so that its transaction is refused if the caller's run was abandoned."""

        def checked_step(store: Store) -> T:
            if self.grant.run <= store.sessions.revoked_up_to_run(self.id):
                raise _run_abandoned()
            return step(store)

        return checked_step if self.grant.run else step

    async def write(self, step: Callable[[Store], T]) -> T:
        """Perform a write that has no idempotency key."""
        return await self.services.storage.write(self.unless_abandoned(step))

    def full_key(self, key: str) -> CallerKey:
        """Return the full idempotency key under which this caller's result is stored."""
        if not self.is_operator:
            return self.id, key
        # The operator has a set of keys in each project, since a name means another thing there.
        # Nor may one token learn of another's results.
        owner = stored(self.project, self.id)
        return f"{owner} {self.grant.name}" if self.grant.name else owner, key

    def for_one_call(self) -> Caller:
        """Return a copy whose `disconnect` frees only what one call claimed."""
        return copy(self)

    def as_reader(self) -> IsGone:
        """Note that the caller may claim mail, and return the check that ends its claims."""
        self._connection._may_have_claims = True
        return self.is_gone

    def undo_on_disconnect(self, undo: Callable[[], None]) -> None:
        """Call `undo` if this caller cancels its call, even with the answer on its way."""
        if self.is_gone():
            undo()
        else:
            self._undo = undo

    @property
    def has_something_to_undo(self) -> bool:
        return self._undo is not None

    def is_gone(self) -> bool:
        return self._gone or self._connection._gone

    def disconnect(self) -> None:
        """Free the mail that this caller was shown and did not ack, and undo its `queue.take`."""
        self._gone = True
        undo, self._undo = self._undo, None
        if undo:
            undo()
        if self._connection._may_have_claims:
            self.notify_own_actor()

    def notify_own_actor(self) -> None:
        self.services.actors.notify(WakeActor, self.id)

    def own_session(self, store: Store) -> Session:
        if found := find_session_or_operator(store, self.id):
            return found
        raise self.deleted_error()

    def check_may_start_work(self, store: Store) -> None:
        """Refuse a caller whose session was killed."""
        if not self.is_operator and self.own_session(store).reason == "killed":
            raise forbidden(
                f"{self.sender.name} was killed, so it can start nothing. "
                "An ancestor or the operator may resume it."
            )

    def own_host(self, store: Store, machine: str) -> Host:
        """Return the host on `machine`, if it registered with this caller's token."""
        host = store.hosts.on_machine(machine)
        if host is None or host.token_name != self.grant.name:
            raise forbidden(
                "No host on this machine has come with this token. Start `moot host NAME` first."
            )
        return host

    def deleted_error(self) -> MootError:
        return MootError("unauthorized", f"The session {self.sender.name} has been deleted.")

    def watch_for_deletion(self) -> DeletionWatch:
        """Return a watch that ends a wait if the caller, or anything added to it, is deleted."""
        watch = self.services.deletions.watch()
        watch.add(self.id, self.deleted_error())
        return watch

    def can_access(self, store: Store, session_id: str) -> bool:
        is_itself = self.id == session_id and not self.is_operator
        return is_itself or bool(self.accessible_among(store, [session_id]))

    def accessible_among(self, store: Store, ids: Collection[str]) -> set[str]:
        """Return those of the session ids that the caller may access."""
        if self.role == "host":
            host, found = self.own_host(store, self.machine), store.sessions.get_all(ids).values()
            hosted = (s for s in found if s.host == host.name)
            return {s.id for s in hosted if is_accessible(self.project, s.name)}
        if self.is_operator and self.grant.project is not None:
            return {s.id for s in store.sessions.get_all(ids).values() if s.project == self.project}
        return set(ids) if self.is_operator else store.sessions.filter_descendants(self.id, ids)

    def accessible_ids(self, store: Store) -> list[str] | None:
        """Return the ids of the caller and its descendants, or None (all) for the operator."""
        return None if self.is_operator else [self.id, *store.sessions.descendant_ids(self.id)]

    def is_in_project(self, store: Store, stream: str, sender_id: str = "") -> bool:
        """Return whether the token's project, if any, has the stream or a party to the message."""
        if self.grant.project is None:
            return True
        if stream.startswith(INBOX):
            return bool(self.accessible_among(store, [stream.removeprefix(INBOX), sender_id]))
        is_system_topic = stream.startswith(SYSTEM_TOPICS)
        return not is_system_topic and project_of(stream.removeprefix(ROOM)) == self.project

    def access_session_or_operator(self, store: Store, target: str) -> Session:
        """Return the target, or the caller if `target` is empty. Raise if it is not accessible."""
        found = find_recipient(store, self.project, target) if target else self.own_session(store)
        if not self.can_access(store, found.id):
            if self.is_operator:
                raise outside_project_error("The operator's mail")
            raise forbidden(
                f"{in_text(found.name)} is out of reach: a session may do this only to itself "
                "and its descendants. Ask the operator."
            )
        return found

    def access_session(self, store: Store, target: str) -> Session:
        return find_session(store, self.project, self.access_session_or_operator(store, target).id)

    def resolve_stream(self, store: Store, topic: str) -> str:
        """Return the stream that `topic` names, if the caller may read it. `inbox:` is its own."""
        if topic.startswith(ROOM):
            return ROOM + find_room(store, self.project, topic.removeprefix(ROOM)).name
        if not topic.startswith(INBOX):
            check_topic(topic)
            return stored_topic(store, self.project, topic)
        owner = find_recipient(store, self.project, topic.removeprefix(INBOX) or self.id)
        if self.is_operator and not self.can_access(store, owner.id):
            raise outside_project_error("The operator's mail")
        if not self.is_operator and owner.id != self.id:
            raise forbidden("A session reads and acks only its own inbox.")
        return inbox_of(owner.id)


async def _named_grant(services: Services, token: str) -> Grant | None:
    """Return the grant of a named token, or None if it is unknown. Raise if it has expired."""
    digest = digest_of(token)
    revoked = services.tokens.revocations.event(digest)
    found = await services.storage.read(lambda store: store.tokens.with_digest(digest))
    if found is None:
        return None
    project = {"": None, DEFAULT: ""}.get(found.project, found.project)
    grant = Grant(found.role, found.name, project, found.expires_at or math.inf, revoked)
    grant.check(services.clock)
    return grant
