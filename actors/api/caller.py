"""Who is calling, and what that lets them reach. One caller stands for one connection."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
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
from ..kernel.actor import logger
from ..mail.claims import IsGone
from ..sessions.state_changes import find_session_or_operator
from ..streams.stream_actor import Feed
from ..supervisor.open_waits import DeletionWatch
from ..wakes.wake_actor import WakeActor
from .grants import Grant, Role
from .lookup import (
    OnlyProject,
    beyond_the_project,
    find_project,
    find_recipient,
    find_room,
    find_session,
    is_accessible,
    project_at,
    stored_topic,
)
from .services import Services
from .tokens import BROWSER_PREFIX, claimed_run, digest_of, matches

T = TypeVar("T")


def forbidden(message: str) -> MootError:
    return MootError("forbidden", message)


def _given_up() -> MootError:
    return MootError(
        "unauthorized",
        "This run was given up while its machine was away, so its token is void. Stop working.",
    )


class Caller:
    """A session is always in its own project. Only the operator chooses one.

    A named token stands in for the operator, but only in the methods that its role may call, and
    in the project of its grant. `confined` means that it does not hold the operator's own token.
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
        self.confined = grant.role != "operator"
        self.project = project if self.is_operator else project_of(sender.name)
        if grant.project is not None:
            self.project = OnlyProject(grant.project)
        self.machine = services.machine  # the one that it calls from
        self.encode = encoder_for(self.project)
        self.feeds: dict[str, Feed] = {}
        self.feed_numbers = count(1)
        self._connection = self
        self._may_hold_claims = False
        self._gone = False
        self._undo: Callable[[], None] | None = None

    @classmethod
    async def with_token(cls, services: Services, token: str, pid: int) -> Caller:
        if token.startswith(BROWSER_PREFIX):
            grant = services.tokens.browsers.grant(token, services.clock.wall())
            return cls(services, Sender(OPERATOR), grant)
        if token.startswith(NAMED_PREFIX) and (grant := await _named_grant(services, token)):
            return cls(services, Sender(OPERATOR, pid=pid), grant)
        holder, run = services.tokens.claimed_holder(token), claimed_run(token)
        revocation = services.tokens.revocations.of(run_tokens_key(holder) if run else holder)
        if holder == OPERATOR:
            return cls(services, Sender(OPERATOR, pid=pid), Grant(revocation=revocation))
        session = holder and await services.storage.read(lambda store: store.sessions.get(holder))
        if session and matches(token, services.tokens.of_session(session)):
            grant = Grant("session", revocation=revocation)
            return cls(services, Sender(session.id, session.name), grant)
        if session and matches(token, services.tokens.of_run(session, run)):
            if run <= session.revoked_up_to_run:
                raise _given_up()
            grant = Grant("session", revocation=revocation, run=run)
            return cls(services, Sender(session.id, session.name), grant)
        raise MootError(
            "unauthorized",
            "The token is missing, wrong or revoked, or its session was deleted. Check MOOT_TOKEN.",
        )

    async def acting_as(self, target: str) -> Caller:
        if self.role not in ("operator", "session"):
            raise forbidden("Only the operator may act as a session.")
        other = await self.services.storage.read(
            lambda store: find_recipient(store, self.project, target)
        )
        if other.id == self.id:
            return Caller(self.services, self.sender, self.grant, self.project)
        if not self.is_operator:
            raise forbidden("Only the operator may act as a session.")
        return Caller(self.services, Sender(other.id, other.name), self.grant)

    async def in_project(self, name: str, folder: str = "", repository: str = "") -> Caller:
        """The caller in the project of that name, or without one, in that of the folder."""

        def find(store: Store) -> str:
            if name:
                return find_project(store, name)
            return project_at(store.projects.all(), folder, repository)

        if self.grant.project is not None and name not in ("", own := self.project or DEFAULT):
            raise forbidden(f"This token is only for the project {own}.")
        if not (self.is_operator and (name or folder)) or self.grant.project is not None:
            return self
        return Caller(
            self.services, self.sender, self.grant, await self.services.storage.read(find)
        )

    def listed_project(self, all_projects: bool) -> str | None:
        """What a listing is narrowed to, or None for every project."""
        return None if all_projects and self.grant.project is None else self.project

    def log(self, deed: str, store: Store | None = None) -> None:
        """Says in the log who did what. With a `store`, it does so once that has committed, even if
        the caller has hung up by then, so call it when nothing more can be refused.
        """
        line = readable(f"{self._described()} {deed}.")
        if store:
            store.changes.audit_entries.append(line)
        else:
            logger.info("%s", line)

    def _described(self) -> str:
        if not self.is_operator:
            return f"The session {self.sender.name} ({self.id})"
        if self.grant.name:
            return f"The token {self.grant.name}"
        return f"The operator ({'a browser' if self.grant.is_browser else self.sender.public_id})"

    def fenced(self, step: Callable[[Store], T]) -> Callable[[Store], T]:
        """The step, refused in its own transaction if the caller is a run that was given up."""

        def unless_void(store: Store) -> T:
            if self.grant.run <= store.sessions.revoked_up_to_run(self.id):
                raise _given_up()
            return step(store)

        return unless_void if self.grant.run else step

    async def write(self, step: Callable[[Store], T]) -> T:
        """For a write that takes no key."""
        return await self.services.storage.write(self.fenced(step))

    def slot_of(self, key: str) -> CallerKey:
        """Where the result of this caller's write with that key is kept."""
        if not self.is_operator:
            return self.id, key
        # The operator has a set of keys in each project, since a name means another thing there.
        # Nor may one token learn of another's results.
        owner = stored(self.project, self.id)
        return f"{owner} {self.grant.name}" if self.grant.name else owner, key

    def for_one_call(self) -> Caller:
        """The same caller, which can `leave` by itself and so free only what that call claimed."""
        return copy(self)

    def as_reader(self) -> IsGone:
        """For a claim on mail, which ends when this caller leaves."""
        self._connection._may_hold_claims = True
        return self.is_gone

    def undo_on_disconnect(self, undo: Callable[[], None]) -> None:
        """Has `undo` called if this caller gives its call up, even with the answer on its way."""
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
        """Frees the mail that this caller was shown and did not ack, and undoes its take."""
        self._gone = True
        undo, self._undo = self._undo, None
        if undo:
            undo()
        if self._connection._may_hold_claims:
            self.notify_own_actor()

    def notify_own_actor(self) -> None:
        self.services.actors.notify(WakeActor, self.id)

    def own_session(self, store: Store) -> Session:
        if found := find_session_or_operator(store, self.id):
            return found
        raise self.was_deleted()

    def check_may_start_work(self, store: Store) -> None:
        if not self.is_operator and self.own_session(store).reason == "killed":
            raise forbidden(
                f"{self.sender.name} was killed, so it can start nothing. "
                "An ancestor or the operator may resume it."
            )

    def own_host(self, store: Store, machine: str) -> Host:
        host = store.hosts.on(machine)
        if host is None or host.token_name != self.grant.name:
            raise forbidden(
                "No host on this machine has come with this token. Start `moot host NAME` first."
            )
        return host

    def was_deleted(self) -> MootError:
        return MootError("unauthorized", f"The session {self.sender.name} has been deleted.")

    def watch_for_deletion(self) -> DeletionWatch:
        """For a wait, which ends if the caller is deleted. Add whoever else it depends on."""
        watch = self.services.deletions.watch()
        watch.add(self.id, self.was_deleted())
        return watch

    def can_access(self, store: Store, session_id: str) -> bool:
        is_itself = self.id == session_id and not self.is_operator
        return is_itself or bool(self.accessible_among(store, [session_id]))

    def accessible_among(self, store: Store, ids: Collection[str]) -> set[str]:
        if self.role == "host":
            host = self.own_host(store, self.machine)
            return {
                id
                for id, s in store.sessions.get_all(ids).items()
                if s.host == host.name and is_accessible(self.project, s.name)
            }
        if self.is_operator and self.grant.project is not None:
            return {
                id for id, s in store.sessions.get_all(ids).items() if s.project == self.project
            }
        return set(ids) if self.is_operator else store.sessions.filter_descendants(self.id, ids)

    def accessible_ids(self, store: Store) -> list[str] | None:
        """The caller and its descendants, or None for the operator, who reaches everyone."""
        if self.is_operator:
            return None
        return [self.id, *store.sessions.descendant_ids(self.id)]

    def is_in_project(self, store: Store, stream: str, sender_id: str = "") -> bool:
        """Always, unless its token is for one project. A direct message is in two."""
        if self.grant.project is None:
            return True
        if stream.startswith(INBOX):
            return bool(self.accessible_among(store, [stream.removeprefix(INBOX), sender_id]))
        is_the_daemons = stream.startswith(SYSTEM_TOPICS)
        return not is_the_daemons and project_of(stream.removeprefix(ROOM)) == self.project

    def access_session_or_operator(self, store: Store, target: str) -> Session:
        """The caller if `target` is empty, or else the target, if the caller has it in reach."""
        found = find_recipient(store, self.project, target) if target else self.own_session(store)
        if not self.can_access(store, found.id):
            if self.is_operator:
                raise beyond_the_project("The operator's mail")
            raise forbidden(
                f"{in_text(found.name)} is out of reach: a session may do this only to itself "
                "and its descendants. Ask the operator."
            )
        return found

    def access_session(self, store: Store, target: str) -> Session:
        return find_session(store, self.project, self.access_session_or_operator(store, target).id)

    def stream(self, store: Store, topic: str) -> str:
        """The stream that `topic` names, if the caller may read it. `inbox:` is its own inbox."""
        if topic.startswith(ROOM):
            return ROOM + find_room(store, self.project, topic.removeprefix(ROOM)).name
        if not topic.startswith(INBOX):
            check_topic(topic)
            return stored_topic(store, self.project, topic)
        owner = find_recipient(store, self.project, topic.removeprefix(INBOX) or self.id)
        if self.is_operator and not self.can_access(store, owner.id):
            raise beyond_the_project("The operator's mail")
        if not self.is_operator and owner.id != self.id:
            raise forbidden("A session reads and acks only its own inbox.")
        return inbox_of(owner.id)


async def _named_grant(services: Services, token: str) -> Grant | None:
    digest = digest_of(token)
    revocation = services.tokens.revocations.of(digest)
    found = await services.storage.read(lambda store: store.tokens.with_digest(digest))
    if found is None:
        return None
    project = {"": None, DEFAULT: ""}.get(found.project, found.project)
    grant = Grant(found.role, found.name, project, found.expires_at or math.inf, revocation)
    grant.check(services.clock)
    return grant
