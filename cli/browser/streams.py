"""The tree of topics, and the list of rooms."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from attrs import frozen

from ...actors.handle import Handle
from ...actors.methods.rooms import RoomInfo
from ...actors.rules.text import counted, one_line
from ...storage.records import Message, StreamSummary
from .lines import Line, clock, joined, spread
from .place import Page, Place, unread_badge

_DEEPEST_INDENT = 5


@frozen
class TopicPlace(Place):
    """A topic, or with a `key` that ends in a slash, all the topics under that namespace."""

    key: str
    topics: Sequence[StreamSummary]
    folded: bool = False

    @property
    def is_namespace(self) -> bool:
        return self.key.endswith("/")

    def row(self, width: int) -> list[Line]:
        *parents, name = self.key.removesuffix("/").split("/")
        indent = "  " * min(len(parents), _DEEPEST_INDENT)
        title = [("faint", f"{indent}# "), ("plain", one_line(name))]
        if self.is_namespace:
            title = [("faint", f"{indent}{'▸' if self.folded else '▾'} ")]
            title.append(("strong", f"{one_line(name)}/"))
        latest = max(self.topics, key=lambda topic: topic.latest_at)
        sender = [("faint", f"{indent}  {one_line(latest.latest_sender)}")]
        unread = sum(topic.unread for topic in self.topics)
        counts = [("faint", f"{self._total:,}"), *unread_badge(unread)]
        return [
            spread(title, counts, width),
            spread(sender, [("faint", clock(latest.latest_at))], width),
        ]

    def heading(self) -> Line:
        unread = sum(topic.unread for topic in self.topics)
        return joined(
            [
                ("strong", one_line(self.key)),
                ("faint", counted(self._total, "message")),
                ("accent", f"{unread:,} unread" if unread else ""),
            ]
        )

    def if_empty(self) -> str:
        if not self.is_namespace:
            return "This topic is empty."
        action = "unfolds" if self.folded else "folds"
        return f"{counted(len(self.topics), 'topic')} in here.\nEnter {action} this namespace."

    async def fetch(self, moot: Handle, before: Message | None, limit: int) -> Page:
        return ((), False) if self.is_namespace else await super().fetch(moot, before, limit)

    @property
    def _total(self) -> int:
        return sum(topic.total for topic in self.topics)


def topic_tree(
    topics: Sequence[StreamSummary], folded: Collection[str], namespace: str = ""
) -> Iterator[Place]:
    """By name, so that rows stay where they are as messages come."""
    groups: defaultdict[str, list[StreamSummary]] = defaultdict(list)
    for topic in topics:
        name, slash, _ = topic.name.removeprefix(namespace).partition("/")
        groups[namespace + name + slash].append(topic)
    for key in sorted(groups):
        place = TopicPlace(key, groups[key], key in folded)
        yield place
        if place.is_namespace and not place.folded:
            yield from topic_tree(groups[key], folded, key)


@frozen
class RoomPlace(Place):
    key: str
    room: RoomInfo

    def row(self, width: int) -> list[Line]:
        room = self.room
        counts = [("faint", f"{room.total:,}"), *unread_badge(room.unread)]
        members = [("faint", one_line(", ".join(room.members), width) or "no members")]
        return [
            spread([("plain", one_line(room.name))], counts, width),
            spread(members, [("faint", room.latest_at and clock(room.latest_at))], width),
        ]

    def heading(self) -> Line:
        return joined([("strong", one_line(self.room.name)), ("faint", one_line(self.room.topic))])

    def if_empty(self) -> str:
        return "No posts in this room."
