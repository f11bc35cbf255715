"""How streams, writers and messages are named."""

import os
import time

OPERATOR = "operator"
SYSTEM = "system"
NAMED_PREFIX = "moot_"  # of a token with a role, which is no session's

# These stand between a project and a name in it. `project_names.py` has the rules.
SEPARATOR = "\x1f"  # as it is stored
ACROSS = "::"  # as people write it
DEFAULT = "default"  # what people call the project whose stored name is empty

INBOX = "inbox:"
ROOM = "room:"
SYSTEM_TOPICS = "_system."
STATUS_TOPIC = SYSTEM_TOPICS + "status"
DAEMON_TOPIC = SYSTEM_TOPICS + "daemon"


def inbox_of(owner: str) -> str:
    return INBOX + owner


def readable(wording: str, viewer: str = "") -> str:
    """Format each name in a text as someone in the project `viewer` would type it.

    Only the names that `project_names.in_text` has marked are found.
    """
    if SEPARATOR in wording:
        import re  # every command imports this file, and `re` is slow to import

        wording = re.sub(rf"(?<![\w.-]){re.escape(viewer or DEFAULT)}{SEPARATOR}", "", wording)
    return wording.replace(SEPARATOR, ACROSS)


def message_id(serial: int) -> str:
    return f"msg_{serial:016x}"


def serial_of(message_id: str) -> int:
    """Return the serial in a message's id, or 0 if this is not a message id."""
    prefix, digits = message_id[:4], message_id[4:]
    is_an_id = prefix == "msg_" and len(digits) == 16 and not digits.strip("0123456789abcdef")
    return int(digits, 16) if is_an_id and digits < "8" else 0


def new_key() -> str:
    """Return an idempotency key. Keys start with the time, to be adjacent in the index."""
    return f"{time.time_ns() >> 20:011x}{os.urandom(6).hex()}"
