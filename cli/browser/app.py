"""Runs the browser: keys and the daemon's news change the model, and urwid draws it."""

import os
import signal
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import trio
import urwid
from urwid.display import raw

from ...actors.handle import Handle
from ...actors.kernel.background import open_background
from ...gateway.client.endpoint import Endpoint
from ...gateway.client.trio_client import TrioClient
from ...storage.errors import MootError
from .lines import PALETTE
from .model import Model
from .screen import Screen

# The client hides a restart, so a watch that is overdue is what tells us of one, or of a hang.
_WATCH_SECONDS = 2
_OVERDUE_SECONDS = 1
_REFRESH_SECONDS = 0.2  # however busy the fleet, we ask no more often than this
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
    _sizing = frozenset([urwid.BOX])
    no_cache = ("render",)

    def __init__(self, screen: Screen) -> None:
        super().__init__()
        self._screen = screen

    def render(self, size: Any, focus: bool = False) -> urwid.Canvas:
        rows = [urwid.Text([*line, " "], wrap="clip") for line in self._screen.lines(*size)]
        return urwid.Filler(urwid.Pile(rows), "top").render(size)


class _Browser:
    def __init__(self, moot: Handle, model: Model) -> None:
        self._moot = moot
        self._model = model
        self._screen = Screen(model)
        self._keys: deque[str] = deque()
        self._wanted = trio.Event()
        self._events = urwid.TrioEventLoop()
        terminal = raw.Screen()
        if os.environ.get("NO_COLOR"):
            terminal.set_terminal_properties(colors=1)
        self._loop = urwid.MainLoop(
            _View(self._screen),
            PALETTE,
            terminal,
            handle_mouse=False,  # which leaves the mouse to select text
            unhandled_input=self._on_key,
            event_loop=self._events,
        )
        self._actions: dict[str, Callable[[], None]] = {
            "k": partial(self._move, -1),
            "j": partial(self._move, 1),
            "G": partial(self._move, 1 << 62),
            "b": partial(self._page, -1),
            " ": partial(self._page, 1),
            "h": partial(model.step, -1),
            "l": partial(model.step, 1),
            "d": partial(model.open_tab, "direct"),
            "t": partial(model.open_tab, "topics"),
            "r": partial(model.open_tab, "rooms"),
            "u": partial(model.open_tab, "queues"),
            "n": partial(model.open_tab, "needs"),
            "enter": model.enter,
        }

    async def run(self) -> None:
        version = (await self._moot.watch()).version
        await self._model.load()
        with (
            trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals,
            self._loop.start(),
        ):
            async with open_background() as nursery:
                nursery.start_soon(_end_after, self._events.run_async, nursery)
                nursery.start_soon(_end_after, signals.__anext__, nursery)
                nursery.start_soon(self._load_when_wanted)
                await self._watch(version)

    async def _watch(self, version: str) -> None:
        model = self._model
        while True:
            changes = None
            with trio.move_on_after(_WATCH_SECONDS + _OVERDUE_SECONDS):
                changes = await self._moot.watch(version, timeout=_WATCH_SECONDS)
            model.is_connected = changes is not None
            if changes:
                version = changes.version
                model.note(changes)
            self._wanted.set()
            self._catch_up()
            await trio.sleep(_REFRESH_SECONDS)

    async def _load_when_wanted(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted = trio.Event()
            try:
                await self._model.load()
            except MootError:
                self._model.forget_what_is_fresh()  # the watch will have us try again, or end
            self._catch_up()

    def _on_key(self, key: object) -> None:
        key = _ALIASES.get(str(key), str(key))
        if self._screen.shows_help or key == "?":
            self._screen.shows_help = not self._screen.shows_help
        elif key == "q" and self._model.history and self._model.history.thread:
            self._model.leave_thread()
            self._wanted.set()
        elif key == "q":
            raise urwid.ExitMainLoop
        elif key in self._actions:
            self._keys.append(key)
            self._apply_keys()

    def _apply_keys(self) -> None:
        """A key that is typed ahead of what it acts on waits for that."""
        while self._keys and not (self._model.is_loading and self._model.is_connected):
            self._actions[self._keys.popleft()]()
            self._wanted.set()

    def _catch_up(self) -> None:
        self._apply_keys()
        self._loop.draw_screen()

    def _move(self, steps: int) -> None:
        if self._model.shows_details:
            self._model.step(steps)
        elif history := self._model.history:
            history.move(steps)

    def _page(self, direction: int) -> None:
        """Through the selected message if it is longer than the pane, or else through several."""
        if history := self._model.history:
            before = history.scroll
            history.scroll += direction * max(1, self._screen.pane_height - 2)
            self._loop.draw_screen()  # which keeps the scroll within the message
            if history.scroll == before and (direction < 0 or history.newer):
                history.move(direction * (1 if before else _PAGE_STEPS))


async def _end_after(event: Callable[[], Any], nursery: trio.Nursery) -> None:
    await event()
    nursery.cancel_scope.cancel()


async def browse(endpoint: Endpoint, conversation: str, is_operator: bool) -> None:
    async with open_background() as nursery:
        moot = Handle(await TrioClient.open(endpoint, nursery))
        await _Browser(moot, Model(moot, conversation, is_operator=is_operator)).run()
