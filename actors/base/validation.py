"""What may be a topic, a name, a body, or any other text that a caller gives."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache, partial

from ...storage.addresses import INBOX, OPERATOR, ROOM, SEPARATOR, SYSTEM, SYSTEM_TOPICS, serial_of
from ...storage.errors import MootError
from ...storage.project_names import DEFAULT, in_text
from . import limits
from .limits import check_bytes, too_large
from .text import shell_word

_UNEXPANDED_VARIABLE = re.compile(r"<[^<>]*>|\{[^{}]*\}|\$[A-Za-z_(]\w*")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}
_RESERVED_STREAMS = {
    INBOX: "Write to an inbox with `moot msg send`.",
    ROOM: "Write to a room with `moot room post`.",
    SYSTEM_TOPICS: "Only the daemon writes there.",
}


def _invalid(message: str) -> MootError:
    return MootError("invalid", message)


def check_topic(topic: str) -> None:
    """Refuse a topic name that is too long or malformed, or has an unexpanded variable."""
    check_bytes("A topic name", topic, limits.TOPIC_BYTES)
    if " " in topic or not topic.isprintable():
        raise _invalid(f"Topic {topic!r} has white space or a control character.")
    if "" in topic.split("/"):
        raise _invalid(f"Topic {topic!r} has an empty segment. Is a variable unset?")
    if placeholder := _UNEXPANDED_VARIABLE.search(topic):
        problem = f"Topic {topic!r} has the unexpanded placeholder {placeholder[0]}."
        raise _invalid(f"{problem} Put its value there.")


@lru_cache(maxsize=1024)
def check_writable_topic(topic: str) -> None:
    """Refuse a topic name that is invalid or has a reserved prefix."""
    check_topic(topic)
    for prefix, way_out in _RESERVED_STREAMS.items():
        if topic.startswith(prefix):
            raise MootError("forbidden", f"Topics that start with {prefix} are reserved. {way_out}")


def check_reply_topic(topic: str) -> None:
    if topic:
        check_writable_topic(topic)


def _check_plain_name(name: str, noun: str, first: str = r"\w") -> None:
    if not re.fullmatch(first + r"[\w.-]{0,63}", name):
        advice = "Use up to 64 letters, digits, dots and dashes."
        raise _invalid(f"{name[:80]!r} cannot name a {noun}. {advice}")


check_host_name = partial(_check_plain_name, noun="host")
check_token_name = partial(_check_plain_name, noun="token")


def check_machine(id: str) -> None:
    if not re.fullmatch("[0-9a-f]{32}", id):
        raise _invalid("It is not a machine's id. Delete the file `machine` in MOOT_HOME.")


def check_name(name: str) -> None:
    """Refuse a name that is empty, too long, unprintable, oddly spaced or like a flag."""
    if len(name) > limits.NAME_CHARACTERS:
        raise too_large("A name", limits.NAME_CHARACTERS, "characters")
    # Two spaces part the fields of a header, so a name with them could forge one.
    if "" in name.split(" ") or not name.isprintable():
        raise _invalid(f"Name {name!r} is empty, or has a control character or a stray space.")
    if name.startswith("-"):
        raise _invalid(f"Name {name!r} starts with a dash, so commands would take it for a flag.")


def check_session_name(name: str) -> None:
    check_name(name)
    folded = name.casefold()
    if folded in (OPERATOR, SYSTEM) or folded.startswith("pid:") or "(automated)" in folded:
        raise MootError("forbidden", f"The name {name} is reserved. Choose another.")


def check_project_name(name: str) -> None:
    _check_plain_name(name, "project", first=r"[^\W_]")
    if name.casefold() in (DEFAULT, INBOX.rstrip(":"), ROOM.rstrip(":")):
        raise MootError("forbidden", f"The name {name} is reserved. Choose another.")


def check_label(label: str) -> None:
    check_bytes("It", label, limits.LABEL_BYTES)


def check_bodies(bodies: Sequence[str]) -> None:
    if not bodies:
        raise _invalid("The list is empty.")
    if "" in bodies:
        raise _invalid(f"Body {bodies.index('') + 1} is empty.")
    check_bytes("Their sum", "".join(bodies), limits.BODY_BYTES)


def check_meta(meta: dict[str, str]) -> None:
    if len(meta) > limits.META_KEYS:
        raise too_large("It", limits.META_KEYS, "keys")
    if "" in meta:
        raise _invalid("A key is empty.")
    check_bytes("It", "".join([*meta, *meta.values()]), limits.META_BYTES)


def check_target(target: str) -> None:
    if not target:
        raise _invalid("It is empty. Is a variable unset?")


def check_conversation(id: str) -> None:
    """Check a conversation's id, which becomes a word of an agent's resume command."""
    if id and not re.fullmatch(r"\w[\w.:-]{0,127}", id):
        raise _invalid(f"{id[:80]!r} is not the id of a conversation.")


def check_folder(path: str) -> None:
    check_bytes("It", path, limits.PATH_BYTES)
    if path and not os.path.isabs(path):
        raise _invalid(f"{path[:80]!r} is not an absolute path.")


def check_message_id(id: str) -> None:
    if id and not serial_of(id):
        raise _invalid(f"{id[:80]!r} is not a message id.")


def check_text(text: str) -> None:
    check_bytes("The text", text, limits.BODY_BYTES)


def check_body(body: str) -> None:
    if not body:
        raise _invalid("The body is empty.")
    check_bytes("The body", body, limits.BODY_BYTES)


def in_command(stored_name: str) -> str:
    """Mark a name as `in_text` does, and quote it as an argument of a suggested command."""
    project, separator, name = in_text(stored_name).rpartition(SEPARATOR)
    word = shell_word(name)
    quote = "'" if word.startswith("'") else ""
    return quote + project + separator + word.removeprefix(quote)


def normalize_origin(origin: str) -> str:
    origin = origin.lower().rstrip("/")
    return origin.removesuffix(_DEFAULT_PORTS.get(origin.partition(":")[0], ""))
