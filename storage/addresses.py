"""How streams, writers and messages are named."""

import re

OPERATOR = "operator"
SYSTEM = "system"

INBOX = "inbox:"
ROOM = "room:"
SYSTEM_TOPICS = "_system."
STATUS_TOPIC = SYSTEM_TOPICS + "status"
DAEMON_TOPIC = SYSTEM_TOPICS + "daemon"


def inbox_of(owner: str) -> str:
    return INBOX + owner


def message_id(serial: int) -> str:
    return f"msg_{serial:016x}"


def serial_of(message_id: str) -> int:
    """A message's place in the order of all writes, or 0 if this is not a message id."""
    return int(message_id[4:], 16) if re.fullmatch(r"msg_[0-7][0-9a-f]{15}", message_id) else 0
