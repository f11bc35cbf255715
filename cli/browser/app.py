"""The browser's event loop. Keys and the daemon's changes update the model, and urwid draws it."""

import os
import signal
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import trio
import urwid
from urwid.display import raw

from ...actors.handles.handle import Handle
from ...actors.kernel.nurseries import open_background
from ...gateway.client.endpoint import Endpoint
from ...gateway.client.trio_client import TrioClient
from ...storage.errors import MootError
from .lines import PALETTE
from .model import Model
from .screen import Screen

# The client reconnects silently, so only an overdue watch reveals a restart or a hang.
_WATCH_SECONDS = 2
_OVERDUE_SECONDS = 1
_REFRESH_SECONDS = 0.2  # the shortest time between two watches
_PAGE_STEPS = 5
_ALIASES = {
    "up": "k",
    "down": "j",
    "left": "h",
    "right": "l",
    "end": "G",
    "page down": " ",
    "page up": "b",
    "esc": "q",
}


class _View(urwid.Widget):
    """The urwid widget that draws a `Screen`."""

    _sizing = frozenset([urwid.BOX])
    no_cache = ("render",)

    def __init__(self, screen: Screen) -> None:
        super().__init__()
        self._screen = screen

    def render(self, size: Any, focus: bool = False) -> urwid.Canvas:
        rows = [urwid.Text([*line, " "], wrap="clip") for line in self._screen.lines(*size)]
        return urwid.Filler(urwid.Pile(rows), "top").render(size)


class _Browser:
    """The running browser, which connects the keyboard, the daemon and the screen."""

    def __init__(self, moot: Handle, model: Model) -> None:
        self._moot = moot
        self._model = model
        self._screen = Screen(model)
        self._keys: deque[str] = deque()
        self._load_requested = trio.Event()
        self._events = urwid.TrioEventLoop()
        terminal = raw.Screen()
        if os.environ.get("NO_COLOR"):
            terminal.set_terminal_properties(colors=1)
        self._loop = urwid.MainLoop(
            _View(self._screen),
            PALETTE,
            terminal,
            handle_mouse=False,  # so that the mouse can select text
            unhandled_input=self._on_key,
            event_loop=self._events,
        )
        self._actions: dict[str, Callable[[], None]] = {
            "k": partial(self._move, -1),
            "j": partial(self._move, 1),
            "G": partial(self._move, 1 << 62),
            "b": partial(self._scroll_page, -1),
            " ": partial(self._scroll_page, 1),
            "h": partial(model.move_selection, -1),
            "l": partial(model.move_selection, 1),
            "d": partial(model.open_tab, "direct"),
            "t": partial(model.open_tab, "topics"),
            "r": partial(model.open_tab, "rooms"),
            "u": partial(model.open_tab, "queues"),
            "n": partial(model.open_tab, "needs"),
            "enter": model.enter,
        }

    async def run(self) -> None:
        """Show the browser and keep it up to date, until the user quits or a signal arrives."""
        version = (await self._moot.watch()).version
        await self._model.load()
        with (
            trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals,
            self._loop.start(),
        ):
            async with open_background() as nursery:
                nursery.start_soon(_cancel_after, self._events.run_async, nursery)
                nursery.start_soon(_cancel_after, signals.__anext__, nursery)
                nursery.start_soon(self._load_on_request)
                await self._watch_changes(version)

    async def _watch_changes(self, version: str) -> None:
        """Long-poll the daemon forever, and request a load after each answer or timeout."""
        model = self._model
        while True:
            changes = None
            with trio.move_on_after(_WATCH_SECONDS + _OVERDUE_SECONDS):
                changes = await self._moot.watch(version, timeout=_WATCH_SECONDS)
            model.is_connected = changes is not None
            if changes:
                version = changes.version
                model.mark_stale(changes)
            self._load_requested.set()
            self._redraw()
            await trio.sleep(_REFRESH_SECONDS)

    async def _load_on_request(self) -> None:
        """Reload the model and redraw each time that a load is requested."""
        while True:
            await self._load_requested.wait()
            self._load_requested = trio.Event()
            try:
                await self._model.load()
            except MootError:
                self._model.mark_all_stale()  # The watch loop requests another load, or fails too.
            self._redraw()

    def _on_key(self, key: object) -> None:
        key = _ALIASES.get(str(key), str(key))
        if self._screen.shows_help or key == "?":
            self._screen.shows_help = not self._screen.shows_help
        elif key == "q" and self._model.history and self._model.history.thread:
            self._model.leave_thread()
            self._load_requested.set()
        elif key == "q":
            raise urwid.ExitMainLoop
        elif key in self._actions:
            self._keys.append(key)
            self._apply_keys()

    def _apply_keys(self) -> None:
        """Act on the queued keys, but not while the data that they act on is loading."""
        while self._keys and not (self._model.is_loading and self._model.is_connected):
            self._actions[self._keys.popleft()]()
            self._load_requested.set()

    def _redraw(self) -> None:
        self._apply_keys()
        self._loop.draw_screen()

    def _move(self, steps: int) -> None:
        """Select another message, or another list item in a tab that has no messages."""
        if self._model.shows_details:
            self._model.move_selection(steps)
        elif history := self._model.history:
            history.move(steps)

    def _scroll_page(self, direction: int) -> None:
        """Scroll a page within the selected message, or at its end move by several messages."""
        if history := self._model.history:
            before = history.scroll
            history.scroll += direction * max(1, self._screen.pane_height - 2)
            self._loop.draw_screen()  # drawing clamps `scroll` to the message
            if history.scroll == before and (direction < 0 or history.newer_count):
                history.move(direction * (1 if before else _PAGE_STEPS))


async def _cancel_after(event: Callable[[], Any], nursery: trio.Nursery) -> None:
    await event()
    nursery.cancel_scope.cancel()


async def browse(endpoint: Endpoint, conversation: str, is_operator: bool) -> None:
    async with open_background() as nursery:
        moot = Handle(await TrioClient.open(endpoint, nursery))
        await _Browser(moot, Model(moot, conversation, is_operator=is_operator)).run()
