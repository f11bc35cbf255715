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
from ..caller import Caller, forbidden
from ..lookup import beyond_the_project, find_recipient
from .base import Body, Keyed, Label, Query, R, Write, family, method
from .direct_messages import check_revival

_BATCH = 100


def _check_source(source: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,63}", source):
        raise MootError("invalid", "A source is one short word, such as ci or pr.")
    if source.casefold() in (DAEMON.name, SYSTEM, OPERATOR):
        raise forbidden(f"The source {source} is reserved.")


def _letter(notice: Jailed, body: str) -> OutgoingMessage:
    name = f"{notice.source}:{notice.author}" if notice.author else notice.source
    letter = OutgoingMessage(Sender(SYSTEM, name), body, notice.thread_id, no_reply=True)
    return evolve(letter, quiet=notice.quiet, revive=notice.revive)


@frozen
class Notified:
    """The `id` of the message, or if `jailed`, of the jail's entry.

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
        letter = _letter(notice, self.body)
        check_revival(store, caller, target, letter)
        trusted = map(str.casefold, caller.services.config.jail.trusted_authors)
        if self.author and self.author.casefold() not in trusted:
            return self._jail(store, evolve(notice, id=store.jail.new_id()))
        sent = deliver(store, caller.services.context(), target, letter)
        message = store.messages.get(sent.id, clip=1)
        return Notified(sent.id, False, sent.delivery, message and evolve(message, body=""))

    def _jail(self, store: Store, notice: Jailed) -> Notified:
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
    """With `more`, `[messages] jail_list_limit` left older ones out."""

    jailed: tuple[Jailed, ...]
    more: bool = False


@method("jail.list", also=["viewer"])
class ListJail(Query[JailList]):
    """The newest jailed or `released` notices for sessions in the caller's reach. No bodies."""

    released: bool = False
    all_projects: bool = field(default=False, kw_only=True)

    def may_be_slow(self) -> bool:
        return True

    def read(self, store: Store, caller: Caller) -> JailList:
        targets = caller.accessible_ids(store)
        limit = caller.services.config.messages.jail_list_limit
        jailed = store.jail.newest(
            limit + 1,
            released=self.released,
            targets=targets,
            project=caller.listed_project(self.all_projects),
        )
        return JailList(tuple(jailed[:limit]), len(jailed) > limit)


def _find(store: Store, id: str) -> Jailed:
    if jailed := store.jail.get(id):
        return jailed
    raise MootError("unknown-jailed", f"{id[:80]!r} is not in the jail. See `moot msg jail list`.")


@frozen(kw_only=True)
class JailedNotice(Jailed):
    body: str


@method("jail.show", "operator", also=["viewer"])
class ShowJailed(Query[JailedNotice]):
    """A jailed notice with its body."""

    id: str

    def read(self, store: Store, caller: Caller) -> JailedNotice:
        jailed = _find(store, self.id)
        if not caller.can_access(store, jailed.target_id):
            raise beyond_the_project(jailed.id)
        return JailedNotice(**asdict(jailed), body=store.jail.body(jailed))


@family
class _Judging(Keyed[R]):
    """One author may have thousands of notices, so each transaction takes a batch of them."""

    id: str = ""
    author: str = ""

    def judge(self, store: Store, caller: Caller, chosen: Sequence[Jailed]) -> R:
        raise NotImplementedError

    async def in_batches(self, caller: Caller, size_of: Callable[[R], int]) -> list[R]:
        if bool(self.id) == bool(self.author):
            raise MootError("invalid", "Give either an id or an author.")

        def step(store: Store) -> R:
            if self.id:
                return self.judge(store, caller, [_find(store, self.id)])
            return self.judge(store, caller, store.jail.held_from(self.author, _BATCH))

        batches: list[R] = [await self.commit(caller, step, self.result)]
        while size_of(batches[-1]) == _BATCH:
            # Each batch has a key of its own, so that a retry gets them all back.
            next_batch = evolve(self, key=self.key and f"{self.key} batch {len(batches)}")
            batches.append(await next_batch.commit(caller, step, self.result))
        return batches


def _log(verb: str, store: Store, caller: Caller, chosen: Sequence[Jailed]) -> None:
    if chosen:
        caller.log(f"{verb} {counted(len(chosen), 'jailed notice')} of {chosen[0].author}", store)


@frozen
class Released:
    released: tuple[Sent, ...]


@method("jail.release", "operator")
class ReleaseJailed(_Judging[Released]):
    """Delivers the jailed notice with this `id`, or all those of one `author`, once."""

    async def run(self, caller: Caller) -> Released:
        batches = await self.in_batches(caller, lambda batch: len(batch.released))
        return Released(tuple(sent for batch in batches for sent in batch.released))

    def judge(self, store: Store, caller: Caller, chosen: Sequence[Jailed]) -> Released:
        released: list[Sent] = []
        for jailed in chosen:
            store.jail.release(jailed)
            target = find_recipient(store, caller.project, jailed.target_id)
            # A kill since then outranks the notifier's wish.
            jailed = evolve(jailed, revive=jailed.revive and target.reason != "killed")
            letter = _letter(jailed, store.jail.body(jailed))
            released.append(deliver(store, caller.services.context(), target, letter))
        _log("released", store, caller, chosen)
        return Released(tuple(released))


@frozen
class Rejected:
    rejected: tuple[str, ...]


@method("jail.reject", "operator")
class RejectJailed(_Judging[Rejected]):
    """Deletes the jailed notice with this `id`, or all those of one `author`, undelivered."""

    async def run(self, caller: Caller) -> Rejected:
        batches = await self.in_batches(caller, lambda batch: len(batch.rejected))
        return Rejected(tuple(id for batch in batches for id in batch.rejected))

    def judge(self, store: Store, caller: Caller, chosen: Sequence[Jailed]) -> Rejected:
        for jailed in chosen:
            store.jail.reject(jailed)
        _log("rejected", store, caller, chosen)
        return Rejected(tuple(jailed.id for jailed in chosen))
