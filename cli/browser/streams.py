"""The items of the Topics and Rooms tabs."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from attrs import frozen

from ...actors.api.methods.rooms import RoomInfo
from ...actors.base.text import counted, one_line
from ...actors.handles.handle import Handle
from ...storage.addresses import ACROSS
from ...storage.records import Message, StreamSummary
from .items import Batch, Item
from .lines import Line, format_time, joined, justify, width_of

_MAX_INDENT = 5
_WIDE = 64


def _row(title: Line, total: int, unread: int, who: str, latest_at: str, width: int) -> Line:
    """Format the list row of a topic or a room: its title, counts, sender or members, and time."""
    if width >= _WIDE:
        counts = f"{counted(total, 'message'):>16}", f"{f'{unread:,} unread' if unread else '':>14}"
    else:
        counts = f"{total:>3}", f" {unread or '':>2}"
    columns = [
        ("faint", counts[0]),
        ("accent", counts[1]),
        *justify([("faint", f"  {one_line(who, width)}")], [], width // 4 + 2),
        ("faint", f"{latest_at and format_time(latest_at, '%b %d'):>7}"),
    ]
    return [*justify(title, [], max(0, width - width_of(columns))), *columns]


class _StreamItem(Item):
    """An item whose `key` names the stream that has its messages."""

    async def fetch(self, moot: Handle, before: Message | None, limit: int, thread: str) -> Batch:
        seq = before.seq if before else 0
        batch = await moot.read(
            self.key, all=True, thread_id=thread, limit=limit, newest=True, before=seq
        )
        return batch.messages, batch.more


@frozen
class TopicItem(_StreamItem):
    """A topic, or a whole namespace of topics if `key` ends in `/` or `::`."""

    key: str
    topics: Sequence[StreamSummary]
    folded: bool = False

    @property
    def is_namespace(self) -> bool:
        return self.key.endswith(("/", ACROSS)) and self.key != self.topics[0].name

    def row(self, width: int) -> Line:
        *parents, name = _segments(self.key)
        indent = "  " * min(len(parents), _MAX_INDENT)
        title = [("plain", f"{indent}  {one_line(name)}")]
        if self.is_namespace:
            title = [("strong", f"{indent}{'▸' if self.folded else '▾'} {one_line(name)}")]
        latest = max(self.topics, key=lambda topic: topic.latest_at)
        return _row(title, self._total, self._unread, latest.latest_sender, latest.latest_at, width)

    def heading(self) -> Line:
        total = ("faint", counted(self._total, "message"))
        unread = ("accent", f"{self._unread:,} unread" if self._unread else "")
        return joined([("strong", one_line(self.key)), total, unread])

    def empty_text(self) -> str:
        if not self.is_namespace:
            return "This topic is empty."
        action = "unfolds" if self.folded else "folds"
        return f"{counted(len(self.topics), 'topic')} in here.\nEnter {action} this namespace."

    async def fetch(self, moot: Handle, before: Message | None, limit: int, thread: str) -> Batch:
        if self.is_namespace:
            return (), False
        return await super().fetch(moot, before, limit, thread)

    @property
    def _total(self) -> int:
        return sum(topic.total for topic in self.topics)

    @property
    def _unread(self) -> int:
        return sum(topic.unread for topic in self.topics)


def project_prefix(name: str) -> str:
    """Return the prefix, such as `shop::`, of a name in another project, or ""."""
    return match[0] if (match := re.match(rf"[\w.-]+{ACROSS}", name)) else ""


def _segments(name: str) -> list[str]:
    """Split a topic's name into its parts, each with the separator that follows it."""
    project = project_prefix(name)
    return [*filter(None, [project]), *re.findall("[^/]+/?|/", name.removeprefix(project))]


def topic_tree(
    topics: Sequence[StreamSummary], folded: Collection[str], namespace: str = ""
) -> Iterator[Item]:
    """Yield the items under `namespace`, sorted by name so that new messages move no row."""
    groups: defaultdict[str, list[StreamSummary]] = defaultdict(list)
    for topic in topics:
        groups[namespace + _segments(topic.name)[len(_segments(namespace))]].append(topic)
    for key in sorted(groups, key=lambda key: (project_prefix(key), key)):
        item = TopicItem(key, groups[key], key in folded)
        yield item
        if item.is_namespace and not item.folded:
            yield from topic_tree(groups[key], folded, key)


@frozen
class RoomItem(_StreamItem):
    """The row of one room, whose pane shows its posts."""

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

    def empty_text(self) -> str:
        return "No posts in this room."
