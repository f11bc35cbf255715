"""Publishing to topics, and listing them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated

from attrs import field, frozen

from ....storage.addresses import ACROSS, INBOX, inbox_of
from ....storage.project_names import stored
from ....storage.records import Draft, Receipt, StreamSummary
from ....storage.store import Store
from ....storage.streams import Listing
from ...base.limits import MESSAGES_PER_RESULT
from ...base.validation import check_bodies, check_writable_topic
from ...writer.idempotency import perform_once
from ...writer.storage_actor import WriteJob
from ..caller import Caller
from ..lookup import resolve_listing, stored_topic
from .base import Body, Cursor, GivenMeta, Label, Query, ReplyTopic, Write, method


def _append_all(store: Store, drafts: list[Draft]) -> list[Receipt]:
    return store.messages.append_all(drafts)


_append_once = partial(perform_once, _append_all)


@method("msg.pub")
class Publish(Write[Receipt]):
    """Publishes to a topic, which exists from then on. Wakes nobody."""

    topic: Annotated[str, check_writable_topic]
    body: Body
    thread_id: Label = ""
    reply_to: ReplyTopic = ""
    no_reply: bool = False
    meta: GivenMeta = field(default=None, kw_only=True)

    def job(self, caller: Caller) -> WriteJob:
        if caller.grant.run or ACROSS in self.topic or ACROSS in self.reply_to:
            return super().job(caller)
        # Nothing can refuse it now, so neighbours share their statements and need no savepoint.
        draft = self._draft(caller, lambda topic: topic and stored(caller.project, topic))
        return WriteJob(_append_once, self.attempt(caller, draft))

    def apply(self, store: Store, caller: Caller) -> Receipt:
        draft = self._draft(caller, partial(stored_topic, store, caller.project))
        return store.messages.append(draft)

    def _draft(self, caller: Caller, to_stored: Callable[[str], str]) -> Draft:
        topic, reply_to = to_stored(self.topic), to_stored(self.reply_to)
        return Draft(
            topic, self.body, caller.sender, self.thread_id, reply_to, self.no_reply, meta=self.meta
        )


@frozen
class Published:
    """A published batch. Its `count` messages have consecutive seqs, from `first` to `last`."""

    count: int
    first: Receipt
    last: Receipt


@method("msg.pub_many")
class PublishMany(Write[Published]):
    """Publishes a message for each of `bodies`, all or none. Together they may take 4 MiB."""

    topic: Annotated[str, check_writable_topic]
    bodies: Annotated[Sequence[str], check_bodies]
    thread_id: Label = ""
    reply_to: ReplyTopic = ""
    no_reply: bool = False
    meta: GivenMeta = field(default=None, kw_only=True)

    def apply(self, store: Store, caller: Caller) -> Published:
        topic = stored_topic(store, caller.project, self.topic)
        reply_to = stored_topic(store, caller.project, self.reply_to)
        draft = Draft(topic, "", caller.sender, self.thread_id, reply_to, self.no_reply)
        ends = store.messages.publish_many(draft._replace(meta=self.meta), self.bodies)
        return Published(len(self.bodies), *ends)


@frozen
class Topics:
    streams: tuple[StreamSummary, ...]
    more: bool
    cursor: str = ""


@method("msg.topics", also=["viewer"])
class ListTopics(Query[Topics]):
    """Lists topics and readable inboxes, newest first. With `more`, there are older ones too.

    To list them all, give a `cursor`: empty at first, and then the last page's. They then come by
    name, and `latest_id` sorts them by age.
    """

    prefix: str = ""
    system: bool = False
    cursor: Cursor | None = None
    all_projects: bool = field(default=False, kw_only=True)

    def may_be_slow(self) -> bool:
        return self.cursor is None  # no index keeps that order, since each write would pay for it

    def read(self, store: Store, caller: Caller) -> Topics:
        inboxes = INBOX if caller.is_operator else inbox_of(caller.id)
        project, prefix = resolve_listing(
            store, caller.listed_project(self.all_projects), self.prefix
        )
        listing = Listing(prefix, self.system, inboxes, self.cursor, project)
        streams, more = store.streams.summaries(caller.id, listing, MESSAGES_PER_RESULT)
        by_name = more and self.cursor is not None
        seen = (stream for stream in streams if caller.is_in_project(store, stream.name))
        return Topics(tuple(seen), more, streams[-1].name if by_name else "")
