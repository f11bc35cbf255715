"""What the environment says about the caller."""

import os
from collections.abc import Mapping

from ...gateway.client.variables import IDENTITY_VARIABLES

CONVERSATION_VARIABLES = ("CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID")
AGENT_VARIABLES = {*CONVERSATION_VARIABLES, "GEMINI_CLI"}
PAGER_SOCKET = "MOOT_PAGER_SOCKET"  # In a terminal, Claude Code's pager waits there for a hint.

# An agent that found these would take itself for a part of the agent that set them.
_SET_BY_AGENTS = (
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_MESSAGING_",
    "CLAUDE_CODE_SESSION_",
    "CLAUDE_ENV_FILE",
    "CLAUDE_PID",
    "CLAUDE_PROJECT_DIR",
    "CODEX_PERMISSION_PROFILE",
    "CODEX_SANDBOX",
    "CODEX_SESSION_ID",
    "GEMINI_CLI_IN_SHELL",
    "GEMINI_CLI_MOOT_",
    "GEMINI_CLI_NESTED_",
    "GEMINI_CWD",
    "GEMINI_PLANS_DIR",
    "GEMINI_PROJECT_DIR",
    "GEMINI_SESSION_ID",
)
_CALLER_VARIABLES = {
    *IDENTITY_VARIABLES,
    *AGENT_VARIABLES,
    "MOOT_AGENT_MODE",
    PAGER_SOCKET,
    "MOOT_PROJECT",
    "MOOT_PROMPT_FILE",
    "MOOT_SLOT",
    "MOOT_URL",
    "MOOT_WORKTREE",
}
# A run is in another terminal or in none, and must not draw in its creator's or control it.
_SET_BY_TERMINALS = (
    *("ALACRITTY_", "GHOSTTY_", "GNOME_TERMINAL_", "ITERM_", "KITTY_", "KONSOLE_", "LC_TERMINAL"),
    *("TERM_PROGRAM", "TERM_SESSION_ID", "WEZTERM_", "WT_PROFILE_ID", "WT_SESSION", "ZELLIJ"),
)
_TERMINAL_VARIABLES = {
    *("CLAUDE_CODE_SSE_PORT", "COLUMNS", "GPG_TTY", "LINES", "SSH_TTY", "STY", "TERM", "TERMCAP"),
    *("TMUX", "TMUX_PANE", "TTY", "VTE_VERSION", "WINDOW", "WINDOWID"),
}
_SET_BY_SHELLS = {"_", "OLDPWD", "PWD", "SHLVL"}


def in_an_agents_shell() -> bool:
    return any(map(os.environ.get, AGENT_VARIABLES))


def in_agent_mode() -> bool:
    if (chosen := os.environ.get("MOOT_AGENT_MODE")) in ("0", "1"):
        return chosen == "1"
    # An IDE sets CLAUDECODE in a person's terminal too.
    return any(map(os.environ.get, IDENTITY_VARIABLES | AGENT_VARIABLES)) or (
        "CLAUDECODE" in os.environ and not os.isatty(1)
    )


def is_read_by_a_model() -> bool:
    """Whether a known agent CLI runs the command. A script says otherwise by choosing a mode."""
    is_known = in_an_agents_shell() or ("CLAUDECODE" in os.environ and not os.isatty(1))
    return is_known and os.environ.get("MOOT_AGENT_MODE") not in ("0", "1")


def without_identity() -> dict[str, str]:
    """The environment for a process that must not be taken for the caller."""
    return {name: value for name, value in os.environ.items() if not is_of_the_caller(name)}


def is_of_the_caller(name: str) -> bool:
    return name in _CALLER_VARIABLES or name.startswith(_SET_BY_AGENTS)


def is_of_the_terminal(name: str) -> bool:
    return name in _TERMINAL_VARIABLES or name.startswith(_SET_BY_TERMINALS)


def heritable(variables: Mapping[str, str]) -> dict[str, str]:
    """Those that still hold for a process that is started elsewhere and later."""
    return {
        name: value
        for name, value in variables.items()
        if not (is_of_the_caller(name) or is_of_the_terminal(name) or name in _SET_BY_SHELLS)
    }


def environment_to_hand_on() -> dict[str, str]:
    """The `environment` of a call. JSON cannot carry a variable that is not UTF-8."""
    return {
        name: value
        for name, value in heritable(os.environ).items()
        if name and not any("\ud800" <= character <= "\udfff" for character in name + value)
    }
