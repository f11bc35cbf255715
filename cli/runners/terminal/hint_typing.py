"""Delivers hints to an agent, in a thread, so that a slow daemon never holds up the terminal."""

import math
import queue
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from ....actors.base.prompt_markers import SHORT_HINT
from ....gateway.client.blocking import BlockingClient
from ....gateway.client.endpoint import Endpoint
from ....storage.errors import MootError
from ...spawning.spec import RunSpec
from .agent import Agent
from .keys import PASTE_END, PASTE_START, Key
from .native_wake import NativeWaker

_POLL_SECONDS = 0.05
_DAEMON_SECONDS = 3
_NATIVE_POLL_SECONDS = 0.5
_GAP_SECONDS = 0.25  # an Enter that comes with the text is taken for part of a paste
_INTERRUPT_SECONDS = 0.6  # a key that comes with Esc is taken for Alt and that key
_READ_SECONDS = 5
_ECHO_SECONDS = 5
_SUBMIT_SECONDS = 2
_RETRY_SECONDS = (1, 4, 15)  # for a hint that the agent did not take, as while it starts
_SETTLED_SECONDS = 0.5
_ANSWER_SECONDS = 1
_STILL_SECONDS = 3  # an agent at work draws a spinner or counts the seconds
_INTERRUPT_KEYS = ("esc", "ctrl+c")
_SAYS_INTERRUPTED = ("Interrupted", "cancelled")  # An agent shows one of these after Esc.
_DIALOG_ANSWERS = frozenset("123456789yna")


def _wait_until(condition: Callable[[], bool], seconds: float = math.inf) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


def _in_background(work: Callable[[], object]) -> None:
    threading.Thread(target=work, daemon=True).start()


class Typist:
    """The deliverer of hints to an interactive agent, by a native wake or by typing."""

    def __init__(self, agent: Agent, endpoint: Endpoint, spec: RunSpec, waker: NativeWaker) -> None:
        self.is_stopped = False  # set when the agent is exiting, and must get no more input
        self._waker = waker
        self._agent = agent
        self._keyboard = agent.keyboard
        self._endpoint = endpoint
        self._spec = spec
        self._due = threading.Event()
        self._must_interrupt = self._owes_a_hint = self._was_interrupted = False
        # Such an agent fires its first hook only with the first prompt, which may be a hint.
        self._expects_hooks = spec.is_silent_until_prompted
        _in_background(self._deliver_hints)
        if self._expects_hooks:
            _in_background(self._report_when_ready)

    def request(self, *, interrupt: bool) -> None:
        self._must_interrupt |= interrupt
        self._due.set()

    def on_key(self, key: Key) -> None:
        """React to a key of the person's, before the agent gets it."""
        if key.text in _DIALOG_ANSWERS and self._agent.draft.is_empty:
            _in_background(lambda: self._discard_dialog_answer(key.text))
        if key.name in _INTERRUPT_KEYS:
            _in_background(self._check_for_interrupt)
        elif key.name == "enter":
            self._was_interrupted = False
        if self._owes_a_hint and key.name != "report":
            self._due.set()  # they may be closing the dialog that was in its way

    def _discard_dialog_answer(self, text: str) -> None:
        """Drop a key from the draft if it answered a dialog, or it would block hints for ever."""
        if self._state() == "needs-input":
            time.sleep(_ANSWER_SECONDS)
            self._keyboard.discard_draft(text)

    def _check_for_interrupt(self) -> None:
        """Correct the session's state after an interrupt, for which most agents fire no hook."""
        agent = self._agent
        time.sleep(_ANSWER_SECONDS)
        pressed_at = self._keyboard.pressed_at

        def shows_interrupt() -> bool:
            return any(map(agent.has_shown, _SAYS_INTERRUPTED)) and agent.editor.read() == ""

        def is_idle() -> bool:
            binding = self._waker.binding
            return bool(binding and binding.adapter.own_state(binding.pid) == "awaiting")

        _wait_until(lambda: shows_interrupt() or is_idle(), _STILL_SECONDS)
        if is_idle():  # left `working`, it would be listed as stalled
            self._call_for_field("session.set_state", "state", state="awaiting")
        if shows_interrupt() and self._keyboard.pressed_at == pressed_at and self._waker.binding:
            self._was_interrupted = True
            if self._state() == "needs-input":  # the dialog has gone
                self._call_for_field("session.set_state", "state", state="working")

    def _report_when_ready(self) -> None:
        """Report `awaiting` for an agent that fires no hook before its first prompt."""
        _wait_until(lambda: self._agent.editor.read() == "")
        while not self._waker.binding:  # the first hook makes the binding
            if self._call_for_field("session.set_state", "state", state="awaiting"):
                return
            time.sleep(_DAEMON_SECONDS)

    def _deliver_hints(self) -> None:
        """Deliver each hint that is due once the keyboard is free, and retry those that fail."""
        self._wait_for_start_up()
        retries = iter(_RETRY_SECONDS)
        while True:
            if self._due.wait(next(retries, None) if self._owes_a_hint else None):
                retries = iter(_RETRY_SECONDS)
            time.sleep(_POLL_SECONDS)
            while not (self._keyboard.is_free or self._can_wake_natively()):
                _wait_until(lambda: self._keyboard.is_free, _NATIVE_POLL_SECONDS)
            self._due.clear()
            if not self._deliver_hint():
                self._due.set()
                time.sleep(1)

    def _can_wake_natively(self) -> bool:
        """Return whether the hint can go, or has gone, by a native wake instead of being typed."""
        if self._must_interrupt or self._keyboard.has_unsent_hint or self.is_stopped:
            return False
        return self._waker.is_hint_pending or self._waker.is_possible

    def _wait_for_start_up(self) -> None:
        """Wait until the agent has drawn its prompt. Before that it would drop a hint."""
        agent = self._agent
        if self._spec.agent_cli:
            _wait_until(lambda: agent.screen.has_bracketed_paste, 15)
        if self._spec.arms_a_pager:
            _wait_until(lambda: self._waker.is_possible, 10)
        if self._spec.is_ready_when_awaiting:  # any sooner, and its history is not loaded yet
            _wait_until(lambda: self._state() != "working", 15)
            time.sleep(1)
        _wait_until(lambda: agent.wrote_at > 0, 1.5)
        _wait_until(lambda: time.monotonic() > agent.wrote_at + _SETTLED_SECONDS, 3)

    def _deliver_hint(self) -> bool:
        """Fetch the hint and deliver it. Return False if that has to be tried again."""
        hint = self._call_for_field("run.hint", "text")
        if hint is None:
            return False
        if not hint:
            self._must_interrupt = self._owes_a_hint = False
            return True
        if self._expects_hooks or self._waker.binding:
            if not (self._must_interrupt or self._keyboard.has_unsent_hint) and self._is_busy():
                return False  # a hook will attach the mail, or else the agent will be idle later
            if self._can_wake_natively():
                if not self._waker.is_hint_pending:
                    self._waker.wake()
                    self._was_interrupted = False
                return False  # The next attempt sees whether it has worked.
            hint = SHORT_HINT
        with self._keyboard.borrowed() as free:
            if not free:
                return False
            if self._must_interrupt:
                self._must_interrupt = False
                key = self._spec.interrupt_key.encode()
                is_encoded = key == b"\x1b" and self._agent.screen.has_kitty_keys
                self._type(b"\x1b[27u" if is_encoded else key, _INTERRUPT_SECONDS)
                # An editor may have got the interrupted prompt back, and the hint follows it.
                hint = f" {hint}" if self._agent.screen.has_bracketed_paste else hint
            self._owes_a_hint = not self._submit(hint)
            if not self._owes_a_hint:
                self._expects_hooks = self._was_interrupted = False
        return True

    def _is_busy(self) -> bool:
        """Return whether the agent is at work. Its state stays `working` after an interrupt."""
        is_still = time.monotonic() > self._agent.wrote_at + _STILL_SECONDS
        if is_still or self._was_interrupted:
            return False
        return self._state() != "awaiting"

    def _submit(self, hint: str) -> bool:
        """Type and submit a hint, and return True if it went. Never press Enter in a dialog."""
        keyboard = self._keyboard
        if not (keyboard.has_unsent_hint or self._type_hint(hint)):
            return False
        if self._state() not in ("working", "awaiting"):
            return False
        self._type(b"\r", _POLL_SECONDS)
        # A busy agent may take that Enter for part of the paste. The next attempt presses it again.
        _wait_until(
            lambda: not keyboard.has_unsent_hint or keyboard.has_deferred_keys, _SUBMIT_SECONDS
        )
        return not keyboard.has_unsent_hint

    def _type_hint(self, hint: str) -> bool:
        """Type the hint without its Enter. Return False if the agent ignores it."""
        agent = self._agent
        agent.forget_text()
        self._keyboard.expect_hint(hint)
        if not agent.screen.has_bracketed_paste:
            self._type(hint.encode(), _GAP_SECONDS)
            return True
        # A dialog ignores a paste, where it would take single letters for answers.
        self._type(PASTE_START + hint.encode() + PASTE_END, _GAP_SECONDS)
        _wait_until(
            lambda: agent.has_shown(hint) or self._keyboard.has_deferred_keys, _ECHO_SECONDS
        )
        return agent.has_shown(hint)

    def _type(self, data: bytes, pause: float) -> None:
        """Type `data` unless stopped, give the agent time to read it, and wait `pause` seconds."""
        if self.is_stopped:
            return
        self._agent.type(data)
        time.sleep(_POLL_SECONDS)
        _wait_until(lambda: not self._agent.program.has_unread_input, _READ_SECONDS)
        time.sleep(pause)

    def _state(self) -> str | None:
        return self._call_for_field("session.show", "state")

    def _call_for_field(self, method: str, name: str, **params: str) -> str | None:
        """Call the daemon and return the result's field `name`, or None if it fails or is slow."""
        answers: queue.SimpleQueue[str | None] = queue.SimpleQueue()

        def call() -> None:
            try:
                with closing(BlockingClient(self._endpoint, reconnect_timeout=0)) as client:
                    answers.put(client.call(method, params)[name])
            except MootError:
                answers.put(None)

        _in_background(call)
        with suppress(queue.Empty):
            return answers.get(timeout=_DAEMON_SECONDS)
        return None
