"""What the browser knows of the fleet, and where in it the reader is."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Literal, Protocol, TypeVar

from ...actors.handle import Handle
from ...actors.sessions.views import SessionInfo
from ...actors.writer.changes import Changes
from ...storage.addresses import INBOX, OPERATOR, ROOM, inbox_of
from ...storage.errors import MootError
from ...storage.records import StreamSummary
from .history import History
from .needs import NeedPlace
from .place import Place
from .queues import QueuePlace, queue_places
from .sessions import OperatorPlace, session_tree
from .streams import RoomPlace, TopicPlace, project_part, topic_tree

Tab = Literal["direct", "topics", "rooms", "queues", "needs"]


class _Listing(Protocol):
    @property
    def more(self) -> bool: ...
    @property
    def cursor(self) -> str: ...


_L = TypeVar("_L", bound=_Listing)


async def _every_page(listing: Callable[..., Awaitable[_L]]) -> list[_L]:
    pages = [await listing(all_projects=True)]
    while pages[-1].more:
        pages.append(await listing(cursor=pages[-1].cursor, all_projects=True))
    return pages


class Model:
    """Keys change it at once. `load` then fetches what that calls for, and what has gone stale."""

    def __init__(self, moot: Handle, conversation: str, *, is_operator: bool) -> None:
        self.tab: Tab = "direct"
        self.sessions: Sequence[SessionInfo] = ()
        self.history: History | None = None
        self.is_connected = True
        self._moot = moot
        self._is_operator = is_operator
        self._lists: dict[Tab, list[Place]] = {}
        self._chosen: dict[Tab, str] = {"direct": conversation}
        self._fresh: set[Tab] = set()
        self._topics: Sequence[StreamSummary] = ()
        self._folded: set[str] = set()
        self._unfolded_queues: set[str] = set()
        self._is_unfolding = False
        self._around_thread: History | None = None  # where to go back to from a thread

    @property
    def places(self) -> list[Place]:
        return self._lists.get(self.tab, [])

    @property
    def need_count(self) -> int:
        return len(self._lists.get("needs", ()))

    @property
    def position(self) -> int:
        chosen = self._chosen.get(self.tab)
        return next((i for i, place in enumerate(self.places) if place.key == chosen), 0)

    @property
    def is_loading(self) -> bool:
        """Whether a key would act on something that has not come yet."""
        if self._is_unfolding:
            return True
        if history := self.history:
            return not history.is_loaded or (history.has_older and history.index == 0)
        return self.tab not in self._lists

    @property
    def shows_details(self) -> bool:
        """Then there are no messages to move through, only the list."""
        return self.tab in ("queues", "needs")

    def open_tab(self, tab: Tab) -> None:
        self.tab = tab
        self.step(0)

    def step(self, rows: int) -> None:
        if not self.places:
            self.history = None
            return
        place = self.places[max(0, min(self.position + rows, len(self.places) - 1))]
        self._chosen[self.tab] = place.key
        old = self.history
        if old and (type(old.place), old.place.key) == (type(place), place.key):
            old.place = place
        else:
            self.history = History(place)

    def enter(self) -> None:
        """Opens or closes what is selected: a namespace, a queue or a thread."""
        if not (history := self.history):
            return
        place = history.place
        if isinstance(place, TopicPlace) and place.is_namespace:
            self._folded ^= {place.key}
            self._show("topics", list(topic_tree(self._topics, self._folded)))
        elif isinstance(place, QueuePlace):
            self._unfolded_queues ^= {place.queue.name}
            self._fresh.discard("queues")
            self._is_unfolding = True
        elif history.thread:
            self.leave_thread()
        elif history.selected_thread:
            self._around_thread = history
            self.history = History(place, history.selected_thread)

    def leave_thread(self) -> None:
        if self.history and (around := self._around_thread):
            around.place, around.is_stale = self.history.place, True
            self.history, self._around_thread = around, None

    def note(self, changes: Changes) -> None:
        inboxes = any(stream.startswith(INBOX) for stream in changes.streams)
        conversations = changes.everything or inboxes or bool(changes.sessions)
        if conversations:
            self._fresh -= {"direct", "needs"}
        if changes.everything or changes.streams or changes.rooms:
            self._fresh -= {"topics", "rooms"}
        if changes.everything or changes.queues:
            self._fresh -= {"queues", "needs"}
        if history := self.history:
            touched = changes.everything or history.place.key in changes.streams
            history.is_stale |= conversations if self.tab == "direct" else touched

    def forget_what_is_fresh(self) -> None:
        self.note(Changes("", True, (), (), ()))

    async def load(self) -> None:
        fetchers = {
            "direct": self._direct,
            "topics": self._topic_tree,
            "rooms": self._rooms,
            "queues": self._queues,
            "needs": self._needs,
        }
        tabs: tuple[Tab, ...] = (self.tab, "direct", "needs")  # those two are always counted
        for tab in tabs:
            if tab not in self._fresh:
                self._fresh.add(tab)
                self._show(tab, await fetchers[tab]())
        if history := self.history:
            try:
                await history.load(self._moot)
            except MootError as error:
                if error.code == "unreachable":
                    raise
                history.fail(error.message)

    def _show(self, tab: Tab, places: list[Place]) -> None:
        self._lists[tab] = places
        if tab == "queues" and tab in self._fresh:
            self._is_unfolding = False
        self.step(0)

    async def _direct(self) -> list[Place]:
        pages = await _every_page(self._moot.sessions)
        self.sessions = sessions = [session for page in pages for session in page.sessions]
        if not self._is_operator:
            return session_tree(sessions)
        own = inbox_of(OPERATOR)
        unread = sum(s.unread for s in (await self._moot.topics(own)).streams if s.name == own)
        return [OperatorPlace(unread), *session_tree(sessions)]

    async def _topic_tree(self) -> list[Place]:
        streams = [one for page in await _every_page(self._moot.topics) for one in page.streams]
        streams.sort(key=lambda stream: stream.latest_id, reverse=True)
        self._topics = [stream for stream in streams if not stream.name.startswith(INBOX)]
        if self._topics:
            self._chosen.setdefault("topics", self._topics[0].name)
        return list(topic_tree(self._topics, self._folded))

    async def _queues(self) -> list[Place]:
        queues = [queue for page in await _every_page(self._moot.queues) for queue in page.queues]
        places: list[Place] = []
        for queue in sorted(queues, key=lambda queue: project_part(queue.name)):
            places += await queue_places(self._moot, queue, queue.name in self._unfolded_queues)
        return places

    async def _needs(self) -> list[Place]:
        needs = (await self._moot.needs()).needs_you if self._is_operator else ()
        return [NeedPlace(need.id, need) for need in needs]

    async def _rooms(self) -> list[Place]:
        rooms = (await self._moot.rooms(all_projects=True)).rooms
        by_project = sorted(rooms, key=lambda room: project_part(room.name))
        return [RoomPlace(ROOM + room.name, room) for room in by_project]
