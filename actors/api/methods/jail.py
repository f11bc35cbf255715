"""Automated notices from outside, and the jail for those whose author is not trusted."""

import re
from collections.abc import Callable, Sequence
from typing import Annotated

from attrs import asdict, evolve, field, frozen

from ....storage.addresses import OPERATOR, SYSTEM
from ....storage.errors import MootError
from ....storage.project_names import in_text
from ....storage.records import DAEMON, Jailed, Message, Sender
from ....storage.store import Store
from ...base.text import counted
from ...base.validation import check_name
from ...mail.delivery_paths import Delivery
from ...mail.sending import OutgoingMessage, Sent, deliver
from ...supervisor.loop_guard import send_system_message
from ..caller import Caller, forbidden, invalid
from ..lookup import find_recipient, outside_project_error
from .base import Body, Keyed, Label, Query, R, Write, family, method
from .direct_messages import check_revival

_BATCH_SIZE = 100


def _check_source(source: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,63}", source):
        raise invalid("A source is one short word, such as ci or pr.")
    if source.casefold() in (DAEMON.name, SYSTEM, OPERATOR):
        raise forbidden(f"The source {source} is reserved.")


def _to_message(notice: Jailed, body: str) -> OutgoingMessage:
    name = f"{notice.source}:{notice.author}" if notice.author else notice.source
    message = OutgoingMessage(Sender(SYSTEM, name), body, notice.thread_id, no_reply=True)
    return evolve(message, quiet=notice.quiet, revive=notice.revive)


@frozen
class Notified:
    """The result of a notice: the `id` of the message, or if `jailed`, of the jail's entry.

    `message` is what was delivered, without its body.
    """

    id: str
    jailed: bool
    delivery: Delivery
    message: Message | None = None


@method("msg.notify", also=["notifier"])
class Notify(Write[Notified]):
    """Sends an automated message: for the operator, and for a token or session that is a notifier.

    One whose `author` is not in `[jail] trusted_authors` is jailed, and the operator is told.
    """

    to: str
    body: Body
    source: Annotated[str, _check_source]
    author: Annotated[str, check_name] | None = None
    thread_id: Label = ""
    quiet: bool = False
    revive: bool = False

    def apply(self, store: Store, caller: Caller) -> Notified:
        if not (caller.is_operator or caller.own_session(store).notifier):
            raise forbidden("Only the operator, or a session made with --notifier, may notify.")
        target = find_recipient(store, caller.project, self.to)
        notice = Jailed("", target.id, target.name, self.source, self.author or "", store.stamp)
        notice = evolve(notice, thread_id=self.thread_id, quiet=self.quiet, revive=self.revive)
        outgoing = _to_message(notice, self.body)
        check_revival(store, caller, target, outgoing)
        trusted = map(str.casefold, caller.config.jail.trusted_authors)
        if self.author and self.author.casefold() not in trusted:
            return self._put_in_jail(store, evolve(notice, id=store.jail.new_id()))
        sent = deliver(store, caller.context(), target, outgoing)
        message = store.messages.get(sent.id, clip=1)
        return Notified(sent.id, False, sent.delivery, message and evolve(message, body=""))

    def _put_in_jail(self, store: Store, notice: Jailed) -> Notified:
        store.jail.add(notice, self.body)
        id = notice.id
        jailed = (
            f"A {self.source} notice for {in_text(notice.target_name)} is in the jail, because "
            f"its author {notice.author} is not in [jail] trusted_authors. The operator can read "
            f"it with `moot msg jail show {id}` and deliver it with `moot msg jail release {id}`."
        )
        send_system_message(store, OPERATOR, jailed)
        return Notified(id, True, Delivery("stored", jailed))


@frozen
class JailList:
    """Notices in the jail. With `more`, `[messages] jail_list_limit` left older ones out."""

    jailed: tuple[Jailed, ...]
    more: bool = False


@method("jail.list", also=["viewer"], slow=True)
class ListJail(Query[JailList]):
    """Lists the newest jailed or `released` notices for accessible sessions, without bodies."""

    released: bool = False
    all_projects: bool = field(default=False, kw_only=True)

    def read(self, store: Store, caller: Caller) -> JailList:
        ids, project = caller.accessible_ids(store), caller.listed_project(self.all_projects)
        limit = caller.config.messages.jail_list_limit
        jailed = store.jail.newest(limit + 1, released=self.released, targets=ids, project=project)
        return JailList(tuple(jailed[:limit]), len(jailed) > limit)


def _find_jailed(store: Store, id: str) -> Jailed:
    if jailed := store.jail.get(id):
        return jailed
    raise MootError("unknown-jailed", f"{id[:80]!r} is not in the jail. See `moot msg jail list`.")


@frozen(kw_only=True)
class JailedNotice(Jailed):
    body: str


@method("jail.show", "operator", also=["viewer"])
class ShowJailed(Query[JailedNotice]):
    """Returns a jailed notice with its body."""

    id: str

    def read(self, store: Store, caller: Caller) -> JailedNotice:
        jailed = _find_jailed(store, self.id)
        if not caller.can_access(store, jailed.target_id):
            raise outside_project_error(jailed.id)
        return JailedNotice(**asdict(jailed), body=store.jail.body(jailed))


@family
class _Deciding(Keyed[R]):
    """A method that releases or rejects notices in batches, as one author may have thousands."""

    id: str = ""
    author: str = ""

    def decide(self, store: Store, caller: Caller, chosen: Sequence[Jailed]) -> R:
        """Release or reject one batch of notices."""
        raise NotImplementedError

    async def decide_in_batches(self, caller: Caller, size_of: Callable[[R], int]) -> list[R]:
        """Decide on one notice or on all of an author's, and return each batch's result."""
        if bool(self.id) == bool(self.author):
            raise invalid("Give either an id or an author.")

        def step(store: Store) -> R:
            if self.id:
                return self.decide(store, caller, [_find_jailed(store, self.id)])
            return self.decide(store, caller, store.jail.unreleased_from(self.author, _BATCH_SIZE))

        batches: list[R] = [await self.commit(caller, step, self.result)]
        while size_of(batches[-1]) == _BATCH_SIZE:
            # Each batch has a key of its own, so that a retry gets them all back.
            next_batch = evolve(self, key=self.key and f"{self.key} batch {len(batches)}")
            batches.append(await next_batch.commit(caller, step, self.result))
        return batches


def _audit(verb: str, store: Store, caller: Caller, chosen: Sequence[Jailed]) -> None:
    if chosen:
        caller.audit(f"{verb} {counted(len(chosen), 'jailed notice')} of {chosen[0].author}", store)


@frozen
class Released:
    released: tuple[Sent, ...]


@method("jail.release", "operator")
class ReleaseJailed(_Deciding[Released]):
    """Delivers the jailed notice with this `id`, or all those of one `author`, once."""

    async def run(self, caller: Caller) -> Released:
        batches = await self.decide_in_batches(caller, lambda batch: len(batch.released))
        return Released(tuple(sent for batch in batches for sent in batch.released))

    def decide(self, store: Store, caller: Caller, chosen: Sequence[Jailed]) -> Released:
        released: list[Sent] = []
        for jailed in chosen:
            store.jail.release(jailed)
            target = find_recipient(store, caller.project, jailed.target_id)
            # A session that was killed meanwhile is not revived.
            jailed = evolve(jailed, revive=jailed.revive and target.reason != "killed")
            outgoing = _to_message(jailed, store.jail.body(jailed))
            released.append(deliver(store, caller.context(), target, outgoing))
        _audit("released", store, caller, chosen)
        return Released(tuple(released))


@frozen
class Rejected:
    rejected: tuple[str, ...]


@method("jail.reject", "operator")
class RejectJailed(_Deciding[Rejected]):
    """Deletes the jailed notice with this `id`, or all those of one `author`, undelivered."""

    async def run(self, caller: Caller) -> Rejected:
        batches = await self.decide_in_batches(caller, lambda batch: len(batch.rejected))
        return Rejected(tuple(id for batch in batches for id in batch.rejected))

    def decide(self, store: Store, caller: Caller, chosen: Sequence[Jailed]) -> Rejected:
        for jailed in chosen:
            store.jail.reject(jailed)
        _audit("rejected", store, caller, chosen)
        return Rejected(tuple(jailed.id for jailed in chosen))
