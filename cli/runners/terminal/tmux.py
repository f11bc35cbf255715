"""Runs tmux. Each detached run has its own server, so only the environment carries its token."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from typing import NoReturn

from ....storage.errors import MootError
from ...spawning.spec import TmuxServer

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
    "set -sq extended-keys always",  # `on` ignores an agent that asks in kitty's way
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
    """Return the absolute path of tmux, searching `path` before PATH. Raise if it is missing."""
    if program := (path and shutil.which("tmux", path=path)) or shutil.which("tmux"):
        return os.path.abspath(program)
    raise MootError(
        "no-tmux",
        "A detached run needs tmux, which is not on the PATH. Install it (`apt install tmux`, "
        "`brew install tmux`), or use `moot run` without --detach.",
    )


def start(server: TmuxServer, command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Start the server with `command` as its only pane, and return that command's pid."""
    settings = [word for setting in _SETTINGS for word in (*setting.split(), ";")]
    pane = ["new-session", "-d", "-x", "120", "-y", "40", "-P", "-F", "#{pane_pid}", *command]
    return int(_run(server, ["-f", os.devnull, *settings, *pane], environment))


def with_notifications_wrapped(output: bytes) -> bytes:
    """Wrap an agent's notifications so that tmux passes them on instead of dropping them."""
    return _NOTIFICATION.sub(
        lambda found: b"\x1bPtmux;" + found[0].replace(b"\x1b", b"\x1b\x1b") + b"\x1b\\", output
    )


def detach(server: TmuxServer) -> None:
    _run(server, ["detach-client"], os.environ)


def attach(server: TmuxServer) -> NoReturn:
    """Replace this process with a tmux client that is attached to `server`."""
    environment = outside_tmux(os.environ)
    if not _is_known_terminal(environment.get("TERM", "")):
        environment["TERM"] = _COMMON_TERMINAL
    os.execve(server.program, [*_base_command(server), "attach-session", "-E"], environment)


def _is_known_terminal(terminal: str) -> bool:
    """Return whether tmux will accept a terminal type. Over ssh, its description may be absent."""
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
    """Run a tmux command and return its output, or raise `no-tmux`."""
    try:
        done = subprocess.run(
            [*_base_command(server), *arguments],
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


def _base_command(server: TmuxServer) -> list[str]:
    return [server.program, "-u", "-S", server.socket]


def outside_tmux(environment: Mapping[str, str]) -> dict[str, str]:
    return {k: v for k, v in environment.items() if k not in ("TMUX", "TMUX_PANE")}
