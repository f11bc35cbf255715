"""Gives hints. It has a thread of its own, so a slow daemon never holds up the terminal."""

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
from ...runs.spec import RunSpec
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
    def __init__(self, agent: Agent, endpoint: Endpoint, spec: RunSpec, waker: NativeWaker) -> None:
        self._waker = waker
        self._agent = agent
        self._keyboard = agent.keyboard
        self._endpoint = endpoint
        self._spec = spec
        self._due = threading.Event()
        self._must_interrupt = False
        self._owes_a_hint = False
        self._retired = False
        self._was_interrupted = False
        # Such an agent fires its first hook only with the first prompt, which may be a hint.
        self._expects_hooks: bool = spec.is_silent_until_prompted
        _in_background(self._work)
        if self._expects_hooks:
            _in_background(self._report_when_it_is_ready)

    def request(self, *, interrupt: bool) -> None:
        self._must_interrupt |= interrupt
        self._due.set()

    def retire(self) -> None:
        """The agent is on its way out, and is given nothing more."""
        self._retired = True

    def notice(self, key: Key) -> None:
        """Sees each of the person's keys before the agent does."""
        if key.text in _DIALOG_ANSWERS and self._agent.draft.is_empty:
            _in_background(lambda: self._discount_if_an_answer(key.text))
        if key.name in _INTERRUPT_KEYS:
            _in_background(self._see_whether_it_was_interrupted)
        elif key.name == "enter":
            self._was_interrupted = False
        if self._owes_a_hint and key.name != "report":
            self._due.set()  # they may be closing the dialog that was in its way

    def _discount_if_an_answer(self, text: str) -> None:
        """A dialog takes one key and no Enter. As a draft, that key would hold hints for ever."""
        if self._ask("session.show", "state") == "needs-input":
            time.sleep(_ANSWER_SECONDS)
            self._keyboard.discount(text)

    def _see_whether_it_was_interrupted(self) -> None:
        """Correct the session's state after an interrupt, for which most agents fire no hook."""
        agent = self._agent
        time.sleep(_ANSWER_SECONDS)
        pressed_at = self._keyboard.pressed_at

        def says_so() -> bool:
            return any(map(agent.has_shown, _SAYS_INTERRUPTED)) and agent.editor.read() == ""

        def is_idle() -> bool:
            binding = self._waker.binding
            return bool(binding and binding.adapter.own_state(binding.pid) == "awaiting")

        _wait_until(lambda: says_so() or is_idle(), _STILL_SECONDS)
        if is_idle():  # left `working`, it would be listed as stalled
            self._ask("session.set_state", "state", state="awaiting")
        if says_so() and self._keyboard.pressed_at == pressed_at and self._has_fired_a_hook():
            self._was_interrupted = True
            if self._ask("session.show", "state") == "needs-input":  # the dialog has gone
                self._ask("session.set_state", "state", state="working")

    def _report_when_it_is_ready(self) -> None:
        """Report `awaiting` for an agent that fires no hook before its first prompt."""
        _wait_until(lambda: self._agent.editor.read() == "")
        while not self._has_fired_a_hook():
            if self._ask("session.set_state", "state", state="awaiting"):
                return
            time.sleep(_DAEMON_SECONDS)

    def _has_fired_a_hook(self) -> bool:
        return self._waker.binding is not None

    def _work(self) -> None:
        self._wait_for_start_up()
        retries = iter(_RETRY_SECONDS)
        while True:
            if self._due.wait(next(retries, None) if self._owes_a_hint else None):
                retries = iter(_RETRY_SECONDS)
            time.sleep(_POLL_SECONDS)
            while not (self._keyboard.is_free or self._needs_no_keys()):
                _wait_until(lambda: self._keyboard.is_free, _NATIVE_POLL_SECONDS)
            self._due.clear()
            if not self._give_hint():
                self._due.set()
                time.sleep(1)

    def _needs_no_keys(self) -> bool:
        if self._must_interrupt or self._keyboard.holds_a_hint or self._retired:
            return False
        return self._waker.has_a_hint_on_its_way or self._waker.is_possible

    def _wait_for_start_up(self) -> None:
        """An agent that has not drawn its prompt yet would drop the hint, or its Enter."""
        agent = self._agent
        if self._spec.agent_cli:
            _wait_until(lambda: agent.screen.takes_pastes, 15)
        if self._spec.arms_a_pager:
            _wait_until(lambda: self._waker.is_possible, 10)
        if self._spec.is_ready_when_awaiting:  # any sooner, and its history is not loaded yet
            _wait_until(lambda: self._ask("session.show", "state") != "working", 15)
            time.sleep(1)
        _wait_until(lambda: agent.wrote_at > 0, 1.5)
        _wait_until(lambda: time.monotonic() > agent.wrote_at + _SETTLED_SECONDS, 3)

    def _give_hint(self) -> bool:
        """False if it has to be tried again."""
        hint = self._ask("run.hint", "text")
        if hint is None:
            return False
        if not hint:
            self._must_interrupt = self._owes_a_hint = False
            return True
        if self._expects_hooks or self._has_fired_a_hook():
            if not (self._must_interrupt or self._keyboard.holds_a_hint) and self._is_busy():
                return False  # a hook will attach the mail, or else the agent will be idle later
            if self._needs_no_keys():
                if not self._waker.has_a_hint_on_its_way:
                    self._waker.wake()
                    self._was_interrupted = False
                return False  # The next try sees whether it has worked.
            hint = SHORT_HINT
        with self._keyboard.borrowed() as free:
            if free:
                if self._must_interrupt:
                    self._must_interrupt = False
                    self._interrupt()
                    # An editor may have got the interrupted prompt back, and the hint follows it.
                    hint = f" {hint}" if self._agent.screen.takes_pastes else hint
                self._owes_a_hint = not self._enter(hint)
                if not self._owes_a_hint:
                    self._expects_hooks = self._was_interrupted = False
        return free

    def _is_busy(self) -> bool:
        """After an interrupt the state is still `working`, so the screen has to confirm it."""
        is_still = time.monotonic() > self._agent.wrote_at + _STILL_SECONDS
        if is_still or self._was_interrupted:
            return False
        return self._ask("session.show", "state") != "awaiting"

    def _interrupt(self) -> None:
        key: str = self._spec.interrupt_key
        is_encoded = key == "\x1b" and self._agent.screen.has_kitty_keys
        self._type(b"\x1b[27u" if is_encoded else key.encode(), _INTERRUPT_SECONDS)

    def _enter(self, hint: str) -> bool:
        """Enter would say yes to a dialog, so it is pressed only when none is to be seen."""
        keyboard = self._keyboard
        if not (keyboard.holds_a_hint or self._put_in(hint)):
            return False
        if self._ask("session.show", "state") not in ("working", "awaiting"):
            return False
        self._type(b"\r", _POLL_SECONDS)
        # A busy agent may take that Enter for a part of the paste. The next try presses it again.
        _wait_until(lambda: not keyboard.holds_a_hint or keyboard.is_wanted, _SUBMIT_SECONDS)
        return not keyboard.holds_a_hint

    def _put_in(self, hint: str) -> bool:
        """Types the hint without its Enter. False if the agent ignores it."""
        agent = self._agent
        agent.forget_text()
        self._keyboard.expect_hint(hint)
        if not agent.screen.takes_pastes:
            self._type(hint.encode(), _GAP_SECONDS)
            return True
        # A dialog ignores a paste, where it would take single letters for answers.
        self._type(PASTE_START + hint.encode() + PASTE_END, _GAP_SECONDS)
        _wait_until(lambda: agent.has_shown(hint) or self._keyboard.is_wanted, _ECHO_SECONDS)
        return agent.has_shown(hint)

    def _type(self, data: bytes, pause: float) -> None:
        if self._retired:
            return
        self._agent.type(data)
        time.sleep(_POLL_SECONDS)
        _wait_until(lambda: not self._agent.program.has_unread_input, _READ_SECONDS)
        time.sleep(pause)

    def _ask(self, method: str, name: str, **params: str) -> str | None:
        """One value of a method's result, or None if the daemon does not give it soon."""
        answers: queue.SimpleQueue[str | None] = queue.SimpleQueue()

        def call() -> None:
            try:
                with closing(BlockingClient(self._endpoint, reconnect_timeout=0)) as link:
                    answers.put(link.call(method, params)[name])
            except MootError:
                answers.put(None)

        _in_background(call)
        with suppress(queue.Empty):
            return answers.get(timeout=_DAEMON_SECONDS)
        return None
