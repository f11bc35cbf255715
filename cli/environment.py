"""What the environment says about the caller."""

import os

from ..gateway.endpoint import IDENTITY_VARIABLES

_AGENT_VARIABLES = {"CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID", "GEMINI_CLI"}
_CALLER_VARIABLES = {
    *IDENTITY_VARIABLES,
    *_AGENT_VARIABLES,
    "CLAUDECODE",
    "CLAUDE_PID",
    "MOOT_AGENT_MODE",
    "MOOT_PROMPT_FILE",
    "MOOT_URL",
}


def in_agent_mode() -> bool:
    if (chosen := os.environ.get("MOOT_AGENT_MODE")) in ("0", "1"):
        return chosen == "1"
    # An IDE sets CLAUDECODE in a person's terminal too.
    return any(map(os.environ.get, IDENTITY_VARIABLES | _AGENT_VARIABLES)) or (
        "CLAUDECODE" in os.environ and not os.isatty(1)
    )


def without_identity() -> dict[str, str]:
    """The environment for a process that must not be taken for the caller."""
    return {name: value for name, value in os.environ.items() if name not in _CALLER_VARIABLES}
