"""The fixed limits on what callers send."""

from ...storage.errors import MootError

BODY_BYTES = 4 << 20
FRAME_BYTES = 32 << 20
BATCH_CALLS = 1024
TOPIC_BYTES = 512
LABEL_BYTES = 1024
META_KEYS = 16
META_BYTES = 2048
NAME_CHARACTERS = 128
MESSAGES_PER_RESULT = 1000  # in one result of a listing
SESSIONS_PER_RESULT = 250  # in one result of a listing
PAGE_CHARACTERS = 8000  # of the Page, and of a command's output with --brief
BURST_SECONDS = 12  # mail that is older wakes its reader though more is still arriving
OPEN_WAITS = 1024
NAMED_TOKENS = 1000
LIST_ITEMS = 10_000
FRAME_VALUES = 200_000
TASKS_AT_ONCE = 200_000
PATH_BYTES = 4096
ENVIRONMENT_BYTES = 1 << 20
COMMAND_BYTES = 128 << 10


def too_large(what: str, limit: int, unit: str = "bytes") -> MootError:
    in_mib = f" ({limit >> 20} MiB)" if limit >= 1 << 20 else ""
    return MootError("too-large", f"{what} is over the limit of {limit} {unit}{in_mib}.")


def check_bytes(what: str, text: str, limit: int) -> None:
    """Raise `too-large` if the text takes more than `limit` bytes in UTF-8."""
    if len(text) > limit or (not text.isascii() and len(text.encode()) > limit):
        raise too_large(what, limit)
