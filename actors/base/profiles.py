"""Agent profiles: how to start an agent CLI, and how to resume its conversation."""

import os
import re
from collections.abc import Sequence
from typing import Annotated, Literal

from attrs import Factory, frozen

from .durations import parse_duration

SPEAKS_ACP = "{acp}"  # as the first word of a session's own command

Pattern = Annotated[str, re.compile]


@frozen
class Profile:
    """In a command, `{conversation}` stands for the id of the agent's own conversation.

    That id is what `conversation_pattern` captures in the output, or else one that moot chooses.
    The word `{hooks:AGENT}` stands for the flags that give that agent CLI moot's hooks.
    `provider_errors` maps a kind of error to a pattern that finds it in a line of output.
    `lost_pattern` finds a resume's complaint that there is no such conversation.
    With `approvals` at `ask`, its permission prompts are put to the operator.
    With `protocol` at `acp`, `command` speaks the Agent Client Protocol, and lives on for
    `keep_warm` after each run.
    """

    command: tuple[str, ...] = ()
    resume: tuple[str, ...] = ()
    interactive: tuple[str, ...] = ()
    interactive_resume: tuple[str, ...] = ()
    interrupt_key: str = "\x1b"
    conversation_pattern: Pattern = ""
    provider_errors: dict[str, Pattern] = Factory(dict[str, str])
    lost_pattern: Pattern = ""
    approvals: Literal["ask", "off"] = "off"
    protocol: Literal["plain", "acp"] = "plain"
    keep_warm: Annotated[str, parse_duration] = "10m"


# What each CLI may act on in a prompt: a mention of a file, a skill or a plugin, or a keyword.
# A `/command` or `!command` counts only at the very start, where moot's own words stand.
PROMPT_SYNTAX = {
    "claude": r"@|(?i:ultra)",
    "codex": r"\$[\w:-]|\[@",
    "gemini": r"@",
}

WITHOUT_COST = ("codex", "gemini")  # they report only tokens

_CLAUDE = ("claude", "{hooks:claude}")
_CLAUDE_HEADLESS = (*_CLAUDE, "-p", "--output-format", "stream-json", "--verbose")
_CODEX = ("codex", "{hooks:codex}", "--no-daemon")  # a shared server has another's environment
# By default it waits for the network for ever, and nobody would be told why.
_GIVES_UP = ("-c", "features.unbounded_connection_retries=false")
_CODEX_HEADLESS = ("codex", "exec", "{hooks:codex}", *_GIVES_UP, "--json", "--skip-git-repo-check")
_GEMINI = ("gemini", "{hooks:gemini}")
_GEMINI_HEADLESS = (*_GEMINI, "--output-format", "stream-json")

# moot knows the hooks, the editors and the output of these.
AGENT_CLIS = {
    "claude": Profile(
        command=_CLAUDE_HEADLESS,
        resume=(*_CLAUDE_HEADLESS, "--resume", "{conversation}"),
        interactive=_CLAUDE,
        interactive_resume=(*_CLAUDE, "--resume", "{conversation}"),
        conversation_pattern=r'^\{"type":"system","subtype":"init",.*?"session_id":"([\w-]+)"',
        lost_pattern=r"^No conversation found with session ID",
    ),
    "codex": Profile(
        command=(*_CODEX_HEADLESS, "-"),
        resume=(*_CODEX_HEADLESS, "resume", "{conversation}", "-"),
        interactive=_CODEX,
        interactive_resume=(*_CODEX, "resume", "{conversation}"),
        conversation_pattern=r'^\{"type":"thread\.started","thread_id":"([\w-]+)"',
        lost_pattern=r"^(?i:error): .*(no rollout found|No saved session found)",
    ),
    "gemini": Profile(
        command=_GEMINI_HEADLESS,
        resume=(*_GEMINI_HEADLESS, "--resume", "{conversation}"),
        interactive=_GEMINI,
        interactive_resume=(*_GEMINI, "--resume", "{conversation}"),
        conversation_pattern=r'^\{"type":"init",.*?"session_id":"([\w-]+)"',
        lost_pattern=r"^Error resuming session: (Invalid session identifier|No previous sessions)",
    ),
}
BUILT_IN = AGENT_CLIS | {
    "opencode": Profile(command=("opencode", "acp"), interactive=("opencode",), protocol="acp")
}


def program_of(agent: str, command: Sequence[str]) -> str:
    """The name of what a session runs: its profile, or else the file that its command starts."""
    return agent or (os.path.basename(command[0]) if command else "")


def profile_of(command: tuple[str, ...]) -> Profile:
    """For a session that has a command of its own."""
    is_acp = command[:1] == (SPEAKS_ACP,)
    return Profile(command[1:], protocol="acp") if is_acp else Profile(command)
