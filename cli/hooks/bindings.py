"""Which session an agent's conversation is: one small file for each, while its process lives."""

import fcntl
import os
from collections.abc import Callable
from contextlib import suppress

from ...actors.adapters import light_adapter
from ...actors.adapters.base import LightAdapter
from ...actors.base.fast_imports import Any, json
from ...actors.base.home import Home, write_atomically
from ...gateway.client.endpoint import Endpoint


class Binding:
    """`pid` and `born` name the agent's process. `notes` is what one hook leaves for the next."""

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

    @property
    def adapter(self) -> LightAdapter:
        return light_adapter(self.agent)

    @classmethod
    def read(cls, home: Home, conversation: str) -> "Binding | None":
        try:
            with open(_path(home, conversation), "rb") as file:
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
        """Call it under the `Lock`. It is not synced, since it dies with the agent anyway."""
        self.unlink_no_mail_flag()
        content = json.dumps(self._content | {"notes": self.notes})
        write_atomically(_path(self.home, self.conversation), content, synced="no")

    def remove(self) -> None:
        self.unlink_no_mail_flag()
        os.remove(_path(self.home, self.conversation))

    def link_no_mail_flag(self, flag: str) -> None:
        """Link the hook's shell to its session's no-mail flag. Call it under the `Lock`."""
        with suppress(OSError):  # it is there already, or no lull has been
            os.symlink(flag, self._lull_link)

    def unlink_no_mail_flag(self) -> None:
        """Whoever leaves something for the next hook to do calls this, under the `Lock`."""
        with suppress(FileNotFoundError):
            os.remove(self._lull_link)

    @property
    def _lull_link(self) -> str:
        from ...actors.base.no_mail_file import LULLS  # Most commands never need this module.

        return self.home.file(LULLS, str(self.pid))

    def revise(self, note: str, change: Callable[[Any], object]) -> Any:
        """Replaces a note by `change(note)`, though hooks run side by side. Returns the old one."""
        with Lock(self.home):
            self.notes = (Binding.read(self.home, self.conversation) or self).notes
            old = self.notes.get(note)
            self.notes[note] = change(old)
            self.write()
        return old

    def note(self, note: str, value: object) -> None:
        if (self.notes.get(note) or None) != (value or None):
            self.revise(note, lambda _: value)

    def applied_to(self, endpoint: Endpoint) -> Endpoint:
        """A token says by itself who calls. One that enrolled the agent gives way to its own."""
        if endpoint.has_named_token and (own := self._content.get("token")):
            return endpoint.with_token(own)
        query = {"session_id": self.session_id, "session_name": self.session_name}
        return endpoint if endpoint.token else endpoint.with_query(query)


class Lock:
    """Held while any binding changes."""

    def __init__(self, home: Home) -> None:
        self._home = home

    def __enter__(self) -> None:
        self._home.create()
        os.makedirs(self._home.file("agents"), exist_ok=True)
        self._lock = os.open(self._home.file("agents", "lock"), os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(self._lock, fcntl.LOCK_EX)

    def __exit__(self, *_: object) -> None:
        os.close(self._lock)


def is_conversation_id(text: object) -> bool:
    """It becomes a file's name, a session's id and a word of the resume command."""
    return (
        isinstance(text, str)
        and len(text) <= 128
        and text[:1].isalnum()
        and text.replace("-", "").replace("_", "").isalnum()
    )


def _path(home: Home, conversation: str) -> str:
    return home.file("agents", f"{conversation}.json")
