"""Which environment variables belong to the caller or its terminal, and which a run inherits."""

import os
from collections.abc import Mapping

from ...actors.adapters import adapters_owning
from ...actors.base.home import Home
from ...gateway.client.variables import IDENTITY_VARIABLES, unhidden_copies

PAGER_SOCKET = "MOOT_PAGER_SOCKET"  # In a terminal, an agent's pager hook waits there for a hint.
RUN_VARIABLE = "MOOT_RUN"  # It marks a run's processes. If it is empty, no run's end ends them.

_CALLER_VARIABLES = {
    *(*IDENTITY_VARIABLES, PAGER_SOCKET, "MOOT_AGENT_MODE", "MOOT_PROJECT", "MOOT_PROMPT_FILE"),
    *("MOOT_SLOT", "MOOT_URL", "MOOT_WORKTREE", RUN_VARIABLE),
}
# A run is in another terminal or in none, and must not draw in its creator's or control it.
_SET_BY_TERMINALS = (
    *("ALACRITTY_", "GHOSTTY_", "GNOME_TERMINAL_", "ITERM_", "KITTY_", "KONSOLE_", "LC_TERMINAL"),
    *("TERM_PROGRAM", "TERM_SESSION_ID", "WEZTERM_", "WT_PROFILE_ID", "WT_SESSION", "ZELLIJ"),
)
_TERMINAL_VARIABLES = {
    *("COLUMNS", "GPG_TTY", "LINES", "SSH_TTY", "STY", "TERM", "TERMCAP"),
    *("TMUX", "TMUX_PANE", "TTY", "VTE_VERSION", "WINDOW", "WINDOWID"),
}
_SET_BY_SHELLS = {"_", "OLDPWD", "PWD", "SHLVL"}


def without_identity() -> dict[str, str]:
    """Return the environment for a process that is not the caller, nor a part of its run."""
    kept = {name: value for name, value in os.environ.items() if not is_caller_variable(name)}
    return kept | {RUN_VARIABLE: ""}


def is_caller_variable(name: str) -> bool:
    return name in _CALLER_VARIABLES or any(
        name == adapter.shell_variable or name.startswith(adapter.private_prefixes)
        for adapter in adapters_owning([name])
    )


def is_terminal_variable(name: str) -> bool:
    is_set_by_agent = any(name in adapter.terminal_variables for adapter in adapters_owning([name]))
    return is_set_by_agent or name in _TERMINAL_VARIABLES or name.startswith(_SET_BY_TERMINALS)


def heritable(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that still hold for a process that is started elsewhere and later."""
    return {
        name: value
        for name, value in variables.items()
        if not (is_caller_variable(name) or is_terminal_variable(name) or name in _SET_BY_SHELLS)
    }


def environment_to_hand_on() -> dict[str, str]:
    """Return the variables to send with a call, less any that are not UTF-8, as JSON requires."""
    return {
        name: value
        for name, value in heritable(os.environ).items()
        if name and not any("\ud800" <= character <= "\udfff" for character in name + value)
    }


def session_environment(
    home: Home, url: str, session_id: str, name: str, token: str
) -> dict[str, str]:
    """Return this process's variables, without credentials and with a session's identity."""
    from ...actors.config.credentials import without_credentials  # a runner never needs it

    identity = {"MOOT_HOME": home.path, "MOOT_SESSION_ID": session_id, "MOOT_SESSION_NAME": name}
    identity |= {"MOOT_TOKEN": token} | ({"MOOT_URL": url} if url else {})
    return without_credentials(without_identity()) | identity | unhidden_copies(identity)


def runner_variables() -> dict[str, str]:
    """Return the variables that a runner adds to its spec's: the run's identity and terminal."""
    return {
        name: value
        for name, value in os.environ.items()
        if name == "MOOT_HOME" or is_caller_variable(name) or is_terminal_variable(name)
    }
