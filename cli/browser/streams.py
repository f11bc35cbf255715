"""The tree of topics, and the list of rooms."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from attrs import frozen

from ...actors.api.methods.rooms import RoomInfo
from ...actors.base.text import counted, one_line
from ...actors.handle import Handle
from ...storage.addresses import ACROSS
from ...storage.records import Message, StreamSummary
from .lines import Line, clock, joined, spread, width_of
from .place import Page, Place, StreamPlace

_DEEPEST_INDENT = 5
_ROOM_FOR_WORDS = 64


def _row(title: Line, total: int, unread: int, who: str, latest_at: str, width: int) -> Line:
    if width >= _ROOM_FOR_WORDS:
        counts = f"{counted(total, 'message'):>16}", f"{f'{unread:,} unread' if unread else '':>14}"
    else:
        counts = f"{total:>3}", f" {unread or '':>2}"
    columns = [
        ("faint", counts[0]),
        ("accent", counts[1]),
        *spread([("faint", f"  {one_line(who, width)}")], [], width // 4 + 2),
        ("faint", f"{latest_at and clock(latest_at, '%b %d'):>7}"),
    ]
    return [*spread(title, [], max(0, width - width_of(columns))), *columns]


@frozen
class TopicPlace(StreamPlace):
    """A topic, or with a `key` that ends in `/` or `::`, all those under that namespace."""

    key: str
    topics: Sequence[StreamSummary]
    folded: bool = False

    @property
    def is_namespace(self) -> bool:
        return self.key.endswith(("/", ACROSS)) and self.key != self.topics[0].name

    def row(self, width: int) -> Line:
        *parents, name = _segments(self.key)
        indent = "  " * min(len(parents), _DEEPEST_INDENT)
        title = [("plain", f"{indent}  {one_line(name)}")]
        if self.is_namespace:
            title = [("strong", f"{indent}{'▸' if self.folded else '▾'} {one_line(name)}")]
        latest = max(self.topics, key=lambda topic: topic.latest_at)
        return _row(title, self._total, self._unread, latest.latest_sender, latest.latest_at, width)

    def heading(self) -> Line:
        return joined(
            [
                ("strong", one_line(self.key)),
                ("faint", counted(self._total, "message")),
                ("accent", f"{self._unread:,} unread" if self._unread else ""),
            ]
        )

    def if_empty(self) -> str:
        if not self.is_namespace:
            return "This topic is empty."
        action = "unfolds" if self.folded else "folds"
        return f"{counted(len(self.topics), 'topic')} in here.\nEnter {action} this namespace."

    async def fetch(self, moot: Handle, before: Message | None, limit: int, thread: str) -> Page:
        if self.is_namespace:
            return (), False
        return await super().fetch(moot, before, limit, thread)

    @property
    def _total(self) -> int:
        return sum(topic.total for topic in self.topics)

    @property
    def _unread(self) -> int:
        return sum(topic.unread for topic in self.topics)


def project_part(name: str) -> str:
    """The `shop::` of a name in another project."""
    return match[0] if (match := re.match(rf"[\w.-]+{ACROSS}", name)) else ""


def _segments(name: str) -> list[str]:
    """Each with the separator that follows it."""
    project = project_part(name)
    return [*filter(None, [project]), *re.findall("[^/]+/?|/", name.removeprefix(project))]


def topic_tree(
    topics: Sequence[StreamSummary], folded: Collection[str], namespace: str = ""
) -> Iterator[Place]:
    """By name, so that rows stay where they are as messages come."""
    groups: defaultdict[str, list[StreamSummary]] = defaultdict(list)
    for topic in topics:
        groups[namespace + _segments(topic.name)[len(_segments(namespace))]].append(topic)
    for key in sorted(groups, key=lambda key: (project_part(key), key)):
        place = TopicPlace(key, groups[key], key in folded)
        yield place
        if place.is_namespace and not place.folded:
            yield from topic_tree(groups[key], folded, key)


@frozen
class RoomPlace(StreamPlace):
    key: str
    room: RoomInfo

    def row(self, width: int) -> Line:
        room = self.room
        title, members = [("plain", one_line(room.name))], counted(len(room.members), "member")
        return _row(title, room.total, room.unread, members, room.latest_at, width)

    def heading(self) -> Line:
        room = self.room
        facts = [("strong", room.name), ("plain", room.topic), ("faint", ", ".join(room.members))]
        return joined([(style, one_line(text)) for style, text in facts])

    def if_empty(self) -> str:
        return "No posts in this room."
