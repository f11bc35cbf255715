"""The browser's state: the fleet's data, the open tab and the selection."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal

from ...actors.handles.handle import Handle
from ...actors.sessions.views import SessionInfo
from ...actors.writer.change_log import Changes
from ...storage.addresses import INBOX, OPERATOR, ROOM, inbox_of
from ...storage.errors import MootError
from ...storage.records import StreamSummary
from .history import History
from .items import Item, NeedItem
from .queues import QueueItem, fetch_queue_items
from .sessions import OperatorItem, session_tree
from .streams import RoomItem, TopicItem, project_prefix, topic_tree

Tab = Literal["direct", "topics", "rooms", "queues", "needs"]


async def _fetch_all(listing: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    """Return the items under `field` from every page of a listing, in all projects."""
    pages = [await listing(all_projects=True)]
    while pages[-1].more:
        pages.append(await listing(cursor=pages[-1].cursor, all_projects=True))
    return [item for page in pages for item in getattr(page, field)]


class Model:
    """The browser's state. Keys change it at once, and `load` fetches what is missing or stale."""

    def __init__(self, moot: Handle, conversation: str, *, is_operator: bool) -> None:
        self.tab: Tab = "direct"
        self.sessions: Sequence[SessionInfo] = ()
        self.history: History | None = None
        self.is_connected = True
        self._moot = moot
        self._is_operator = is_operator
        self._lists: dict[Tab, list[Item]] = {}
        self._selected_keys: dict[Tab, str] = {"direct": conversation}
        self._fresh_tabs: set[Tab] = set()
        self._topics: Sequence[StreamSummary] = ()
        self._folded: set[str] = set()
        self._unfolded_queues: set[str] = set()
        self._is_unfolding = False
        self._thread_parent: History | None = None  # the view to return to from a thread

    @property
    def items(self) -> list[Item]:
        return self._lists.get(self.tab, [])

    @property
    def need_count(self) -> int:
        return len(self._lists.get("needs", ()))

    @property
    def position(self) -> int:
        key = self._selected_keys.get(self.tab)
        return next((i for i, item in enumerate(self.items) if item.key == key), 0)

    @property
    def is_loading(self) -> bool:
        """Whether a key would act on data that has not arrived yet."""
        if self._is_unfolding:
            return True
        if history := self.history:
            return not history.is_loaded or (history.has_older and history.index == 0)
        return self.tab not in self._lists

    @property
    def shows_details(self) -> bool:
        """Whether the open tab shows its items' details in place of messages."""
        return self.tab in ("queues", "needs")

    def open_tab(self, tab: Tab) -> None:
        self.tab = tab
        self.move_selection(0)

    def move_selection(self, rows: int) -> None:
        """Move the selection by `rows`, and start a new history if the item has changed."""
        if not self.items:
            self.history = None
            return
        item = self.items[max(0, min(self.position + rows, len(self.items) - 1))]
        self._selected_keys[self.tab] = item.key
        old = self.history
        if old and (type(old.item), old.item.key) == (type(item), item.key):
            old.item = item
        else:
            self.history = History(item)

    def enter(self) -> None:
        """Open or close the selection: a namespace, a queue or a thread."""
        if not (history := self.history):
            return
        item = history.item
        if isinstance(item, TopicItem) and item.is_namespace:
            self._folded ^= {item.key}
            self._set_items("topics", list(topic_tree(self._topics, self._folded)))
        elif isinstance(item, QueueItem):
            self._unfolded_queues ^= {item.queue.name}
            self._fresh_tabs.discard("queues")
            self._is_unfolding = True
        elif history.thread:
            self.leave_thread()
        elif history.selected_thread:
            self._thread_parent = history
            self.history = History(item, history.selected_thread)

    def leave_thread(self) -> None:
        if self.history and (parent := self._thread_parent):
            parent.item, parent.is_stale = self.history.item, True
            self.history, self._thread_parent = parent, None

    def mark_stale(self, changes: Changes) -> None:
        """Mark the tabs and messages that `changes` affect, so that `load` fetches them again."""
        inboxes = any(stream.startswith(INBOX) for stream in changes.streams)
        conversations = changes.everything or inboxes or bool(changes.sessions)
        if conversations:
            self._fresh_tabs -= {"direct", "needs"}
        if changes.everything or changes.streams or changes.rooms:
            self._fresh_tabs -= {"topics", "rooms"}
        if changes.everything or changes.queues:
            self._fresh_tabs -= {"queues", "needs"}
        if history := self.history:
            touched = changes.everything or history.item.key in changes.streams
            history.is_stale |= conversations if self.tab == "direct" else touched

    def mark_all_stale(self) -> None:
        self.mark_stale(Changes("", True, (), (), ()))

    async def load(self) -> None:
        """Fetch the stale lists that are on the screen, and the selected item's messages."""
        fetchers = {
            "direct": self._fetch_sessions,
            "topics": self._fetch_topics,
            "rooms": self._fetch_rooms,
            "queues": self._fetch_queues,
            "needs": self._fetch_needs,
        }
        for tab in (self.tab, "direct", "needs"):  # the header counts the last two
            if tab not in self._fresh_tabs:
                self._fresh_tabs.add(tab)
                self._set_items(tab, await fetchers[tab]())
        if history := self.history:
            try:
                await history.load(self._moot)
            except MootError as error:
                if error.code == "unreachable":
                    raise
                history.show_error(error.message)

    def _set_items(self, tab: Tab, items: list[Item]) -> None:
        self._lists[tab] = items
        if tab == "queues" and tab in self._fresh_tabs:
            self._is_unfolding = False
        self.move_selection(0)

    async def _fetch_sessions(self) -> list[Item]:
        """Fetch and keep the sessions, and return their tree, after the operator's row if any."""
        self.sessions = sessions = await _fetch_all(self._moot.sessions, "sessions")
        if not self._is_operator:
            return session_tree(sessions)
        own = inbox_of(OPERATOR)
        unread = sum(s.unread for s in (await self._moot.topics(own)).streams if s.name == own)
        return [OperatorItem(unread), *session_tree(sessions)]

    async def _fetch_topics(self) -> list[Item]:
        streams: list[StreamSummary] = await _fetch_all(self._moot.topics, "streams")
        streams.sort(key=lambda stream: stream.latest_id, reverse=True)
        self._topics = [stream for stream in streams if not stream.name.startswith(INBOX)]
        if self._topics:
            self._selected_keys.setdefault("topics", self._topics[0].name)
        return list(topic_tree(self._topics, self._folded))

    async def _fetch_queues(self) -> list[Item]:
        queues = await _fetch_all(self._moot.queues, "queues")
        items: list[Item] = []
        for queue in sorted(queues, key=lambda queue: project_prefix(queue.name)):
            items += await fetch_queue_items(self._moot, queue, queue.name in self._unfolded_queues)
        return items

    async def _fetch_needs(self) -> list[Item]:
        needs = (await self._moot.needs()).needs_you if self._is_operator else ()
        return [NeedItem(need.id, need) for need in needs]

    async def _fetch_rooms(self) -> list[Item]:
        rooms = (await self._moot.rooms(all_projects=True)).rooms
        by_project = sorted(rooms, key=lambda room: project_prefix(room.name))
        return [RoomItem(ROOM + room.name, room) for room in by_project]
