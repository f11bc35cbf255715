"""Exit codes, and the errors for failures of the system that any command can meet."""

import os

from ...storage.errors import MootError


class ExitCode:
    DONE = 0
    REFUSED = 1
    USAGE = 2
    TIMED_OUT = 3
    NOTICE = 4
    UNREACHABLE = 5
    INTERRUPTED = 130


_NO_ANSWER = ("unreachable", "home-gone", "sandboxed", "outcome-unknown", "output-lost")
_BY_CODE = {
    "usage": ExitCode.USAGE,
    "timeout": ExitCode.TIMED_OUT,
    "session-over": ExitCode.NOTICE,
    **dict.fromkeys(_NO_ANSWER, ExitCode.UNREACHABLE),
}


def exit_code_for(error: MootError) -> int:
    return _BY_CODE.get(error.code, ExitCode.REFUSED)


def system_error(error: OSError | ImportError) -> MootError:
    if isinstance(error, ImportError):
        why = f"moot's installation is incomplete: {error}. Try again, or install it again."
    elif isinstance(error, FileNotFoundError) and _current_folder_is_gone():
        why = "The current folder has been deleted. Change to another, and try again."
    else:
        why = f"The system refused: {error}."
    return MootError("system", why)


def _current_folder_is_gone() -> bool:
    try:
        os.getcwd()
    except FileNotFoundError:
        return True
    return False
