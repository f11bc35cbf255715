"""Each detached run has a tmux server to itself, so its token travels in the environment alone."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from typing import NoReturn

from ....storage.errors import MootError
from ...runs.spec import TmuxServer

_SECONDS = 30
_COMMON_TERMINAL = "xterm-256color"
_SETTINGS = (
    "set -g prefix None",
    "set -g status off",
    "set -g mouse on",  # the wheel is the only way into the scrollback
    "set -g history-limit 10000",
    "set -s escape-time 10",
    "set -s focus-events on",
    # tmux passes these on only to terminals that it knows. Any other ignores what it lacks.
    "set -asq terminal-features *:clipboard:cstyle:extkeys:focus:hyperlinks:strikethrough:title",
    "set -sq extended-keys always",  # `on` does not hear an agent that asks in kitty's way
    "set -s set-clipboard on",
    "set -gq allow-passthrough on",
    "set -g set-titles on",
    "set -g set-titles-string #T",
    "unbind -n MouseDown3Pane",
    "unbind -n M-MouseDown3Pane",
)


# Desktop notifications and progress, in the dialects of iTerm2, kitty and rxvt. One with a
# doubled escape has been wrapped already.
_NOTIFICATION = re.compile(rb"(?<!\x1b)\x1b\](?:9|99|777);[^\x07\x1b]*(?:\x07|\x1b\\)")


def find_tmux(path: str = "") -> str:
    if program := (path and shutil.which("tmux", path=path)) or shutil.which("tmux"):
        return os.path.abspath(program)
    raise MootError(
        "no-tmux",
        "A detached run needs tmux, which is not on the PATH. Install it (`apt install tmux`, "
        "`brew install tmux`), or use `moot run` without --detach.",
    )


def start(server: TmuxServer, command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Starts the server with `command` as its only pane, and returns that command's pid."""
    settings = [word for setting in _SETTINGS for word in (*setting.split(), ";")]
    pane = ["new-session", "-d", "-x", "120", "-y", "40", "-P", "-F", "#{pane_pid}", *command]
    return int(_run(server, ["-f", os.devnull, *settings, *pane], environment))


def with_notifications_wrapped(output: bytes) -> bytes:
    """tmux drops an agent's notifications, unless they are wrapped for it to pass on unread."""
    return _NOTIFICATION.sub(
        lambda found: b"\x1bPtmux;" + found[0].replace(b"\x1b", b"\x1b\x1b") + b"\x1b\\", output
    )


def detach(server: TmuxServer) -> None:
    _run(server, ["detach-client"], os.environ)


def attach(server: TmuxServer) -> NoReturn:
    environment = outside_tmux(os.environ)
    if not _can_be_drawn_on(environment.get("TERM", "")):
        environment["TERM"] = _COMMON_TERMINAL
    os.execve(server.program, [*_client(server), "attach-session", "-E"], environment)


def _can_be_drawn_on(terminal: str) -> bool:
    """tmux refuses a terminal that this machine has no description of, as is common over ssh."""
    try:
        import curses
    except ImportError:  # this Python was built without it, so we cannot tell
        return False
    try:
        curses.setupterm(terminal)
    except curses.error:
        return False
    return bool(curses.tigetstr("cup"))


def _run(server: TmuxServer, arguments: Sequence[str], environment: Mapping[str, str]) -> str:
    try:
        done = subprocess.run(
            [*_client(server), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=outside_tmux(environment),
            timeout=_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise MootError("no-tmux", f"tmux failed: {error}.") from None
    if done.returncode or (done.stderr and not done.stdout):  # it may fail and still exit 0
        raise MootError("no-tmux", f"tmux failed: {done.stderr.strip()}.")
    return done.stdout


def _client(server: TmuxServer) -> list[str]:
    return [server.program, "-u", "-S", server.socket]


def outside_tmux(environment: Mapping[str, str]) -> dict[str, str]:
    return {k: v for k, v in environment.items() if k not in ("TMUX", "TMUX_PANE")}
