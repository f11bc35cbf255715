"""Bindings: a small file for each live conversation of an agent, which names its session."""

import fcntl
import os
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress

from ...actors.adapters import light_adapter
from ...actors.adapters.base import LightAdapter
from ...actors.base.fast_imports import Any, json
from ...actors.base.home import Home, write_atomically
from ...gateway.client.endpoint import Endpoint


class Binding:
    """The link between a conversation, its session and the agent's process (`pid` and `born`).

    `notes` is state that one hook leaves for the next. `ends_session` is true for a hand-started
    agent, whose session finishes when it exits.
    """

    def __init__(self, home: Home, conversation: str, content: dict[str, Any]) -> None:
        self.home = home
        self.conversation = conversation
        self.agent: str = content["agent"]
        self.session_id: str = content["session_id"]
        self.session_name: str = content["session_name"]
        self.pid: int = content["pid"]
        self.born: float = content["born"]
        self.ends_session: bool = content["ends_session"]
        self.notes: dict[str, Any] = content["notes"]
        self._content = content
        self._path = home.file("agents", f"{conversation}.json")

    @property
    def adapter(self) -> LightAdapter:
        return light_adapter(self.agent)

    @classmethod
    def read(cls, home: Home, conversation: str) -> "Binding | None":
        """Return a conversation's binding, or None if its file is missing or damaged."""
        try:
            with open(home.file("agents", f"{conversation}.json"), "rb") as file:
                return cls(home, conversation, json.loads(file.read()))
        except (OSError, ValueError, KeyError):  # It is not synced, so a power cut may spoil it.
            return None

    @classmethod
    def all(cls, home: Home) -> list["Binding"]:
        folder = home.file("agents")
        names = os.listdir(folder) if os.path.isdir(folder) else []
        found = (cls.read(home, name[:-5]) for name in names if name.endswith(".json"))
        return [binding for binding in found if binding]

    def write(self) -> None:
        """Write the file, under `lock_bindings`. It is not synced, since it dies with the agent."""
        self.unlink_no_mail_flag()
        content = json.dumps(self._content | {"notes": self.notes})
        write_atomically(self._path, content, synced="no")

    def remove(self) -> None:
        self.unlink_no_mail_flag()
        os.remove(self._path)

    def link_no_mail_flag(self, flag: str) -> None:
        """Let the hook's shell code find the no-mail flag. Call this under `lock_bindings`."""
        with suppress(OSError):  # The link exists already, or no flag has ever been set.
            os.symlink(flag, self._flag_link_path)

    def unlink_no_mail_flag(self) -> None:
        """Make the next hook run in full, as it has work to do. Call it under `lock_bindings`."""
        with suppress(FileNotFoundError):
            os.remove(self._flag_link_path)

    @property
    def _flag_link_path(self) -> str:
        from ...actors.base.no_mail_file import NO_MAIL_FOLDER  # Most commands never need it.

        return self.home.file(NO_MAIL_FOLDER, str(self.pid))

    def update_note(self, note: str, change: Callable[[Any], object]) -> Any:
        """Atomically replace a note by `change(note)`, and return its old value."""
        with lock_bindings(self.home):
            self.notes = (Binding.read(self.home, self.conversation) or self).notes
            old = self.notes.get(note)
            self.notes[note] = change(old)
            self.write()
        return old

    def set_note(self, note: str, value: object) -> None:
        if (self.notes.get(note) or None) != (value or None):
            self.update_note(note, lambda _: value)

    def applied_to(self, endpoint: Endpoint) -> Endpoint:
        """Return an endpoint that calls as this session. Keep any token but an enrolling one."""
        if endpoint.has_named_token and (own := self._content.get("token")):
            return endpoint.with_token(own)
        query = {"session_id": self.session_id, "session_name": self.session_name}
        return endpoint if endpoint.token else endpoint.with_query(query)


@contextmanager
def lock_bindings(home: Home) -> Generator[None]:
    """Take the lock that guards all bindings and their files of mail claims."""
    home.create()
    os.makedirs(home.file("agents"), exist_ok=True)
    with open(os.open(home.file("agents", "lock"), os.O_RDWR | os.O_CREAT, 0o600), "rb", 0) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def is_conversation_id(text: object) -> bool:
    """Return whether a value is safe as a file's name, a session's id and a word of a command."""
    if not isinstance(text, str) or len(text) > 128:
        return False
    return text[:1].isalnum() and text.replace("-", "").replace("_", "").isalnum()
