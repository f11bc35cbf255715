"""Delivers a hint through the agent's pager hook or prompt queue, with no key typed."""

import socket
import threading
import time
from contextlib import suppress

from ....actors.base.home import Home
from ....actors.base.prompt_markers import SHORT_HINT
from ...hooks.bindings import Binding
from ...hooks.pager import add_hint_to_prompt_queue, is_queue_paused
from ...hooks.processes import is_alive
from .draft import Draft

_WAKE_TIMEOUT_SECONDS = 25  # An agent may look at its queue only every ten seconds.


class PagerSocket:
    """A socket on which an agent's pager hook waits for a hint. A newer pager replaces the last."""

    def __init__(self, path: str) -> None:
        self.waiting: socket.socket | None = None
        self._lock = threading.Lock()
        threading.Thread(target=self._serve, args=[path], daemon=True).start()

    def send_a_hint(self) -> bool:
        """Send a hint to the waiting pager and close it. Return whether the hint was sent."""
        if pager := self._replace(None):
            with pager, suppress(OSError):
                pager.sendall(SHORT_HINT.encode())
                return True
        return False

    def _serve(self, path: str) -> None:
        with socket.socket(socket.AF_UNIX) as listener, suppress(OSError):  # Hints are then typed.
            listener.bind(path)
            listener.listen()
            while True:
                if older := self._replace(listener.accept()[0]):
                    older.close()

    def _replace(self, pager: socket.socket | None) -> socket.socket | None:
        with self._lock:
            older, self.waiting = self.waiting, pager
        return older


class NativeWaker:
    """A sender of native wakes. After one fails, it sends none until a typed hint has arrived."""

    def __init__(self, home: Home, session_id: str, pager: PagerSocket, draft: Draft) -> None:
        self._home = home
        self._session_id = session_id
        self._pager_socket = pager
        self._draft = draft
        self._due_by = 0.0
        self._hints_before: object = None

    @property
    def binding(self) -> Binding | None:
        """The hooks' record of the live agent, or None until it has fired a hook."""
        own = (b for b in Binding.all(self._home) if b.session_id == self._session_id)
        return next(filter(is_alive, own), None)

    @property
    def is_possible(self) -> bool:
        """Whether the agent's prompt queue or pager can take a hint now."""
        binding = self.binding
        if not binding or self._is_unanswered(binding):
            return False
        if binding.adapter.has_prompt_queue:
            # After a command such as /new, the agent does not say which conversation it shows.
            is_known = not self._draft.last_sent.startswith("/")
            takes_prompts = binding.adapter.takes_queued_prompts(binding.pid)
            return is_known and takes_prompts and not is_queue_paused(binding)
        return self._pager_socket.waiting is not None

    @property
    def is_hint_pending(self) -> bool:
        binding = time.monotonic() <= self._due_by and self.binding
        return bool(binding and self._is_unanswered(binding))

    def wake(self) -> None:
        """Send a hint through the agent's prompt queue or pager, and note when it is due."""
        if binding := self.binding:
            self._hints_before = _last_hints(binding)
            has_a_queue = binding.adapter.has_prompt_queue
            is_sent = (
                add_hint_to_prompt_queue(binding)
                if has_a_queue
                else self._pager_socket.send_a_hint()
            )
            self._due_by = time.monotonic() + (_WAKE_TIMEOUT_SECONDS if is_sent else 0)

    def _is_unanswered(self, binding: Binding) -> bool:
        """Return whether no hint has reached the agent since the last native wake."""
        return _last_hints(binding) == self._hints_before


def _last_hints(binding: Binding) -> object:
    """Return a value that changes whenever the prompt hook sees a hint arrive."""
    return binding.conversation, binding.notes.get("hinted")
