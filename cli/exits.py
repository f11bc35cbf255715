"""Exit codes."""

from ..storage.errors import MootError


class Exit:
    DONE = 0
    REFUSED = 1
    USAGE = 2
    TIMED_OUT = 3
    NOTICE = 4
    UNREACHABLE = 5
    INTERRUPTED = 130


_BY_CODE = {
    "usage": Exit.USAGE,
    "timeout": Exit.TIMED_OUT,
    "session-over": Exit.NOTICE,
    "unreachable": Exit.UNREACHABLE,
    "sandboxed": Exit.UNREACHABLE,
    "outcome-unknown": Exit.UNREACHABLE,
}


def exit_for(error: MootError) -> int:
    return _BY_CODE.get(error.code, Exit.REFUSED)
