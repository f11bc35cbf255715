"""Agent profiles: how to start an agent CLI, and how to resume its conversation."""

import os
import re
from collections.abc import Sequence
from typing import Annotated, Literal

from attrs import Factory, frozen

from ..adapters import full_adapters
from ..base.units import parse_duration

SPEAKS_ACP = "{acp}"  # as the first word of a session's own command

Pattern = Annotated[str, re.compile]


@frozen
class Profile:
    """How to run one agent.

    In a command, `{conversation}` stands for the id of the agent's own conversation.

    That id is what `conversation_pattern` captures in the output, or else one that moot chooses.
    The word `{hooks:AGENT}` stands for the flags that give that agent CLI moot's hooks.
    `provider_errors` maps a kind of error to a pattern that finds it in a line of output.
    `lost_pattern` finds a resume's complaint that there is no such conversation.
    `heartbeat_pattern` finds the lines of output that the agent prints even while it hangs.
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
    heartbeat_pattern: Pattern = ""


BUILT_IN = {
    adapter.name: Profile(
        command=adapter.command,
        resume=adapter.resume,
        interactive=adapter.interactive,
        interactive_resume=adapter.interactive_resume,
        conversation_pattern=adapter.conversation_pattern,
        lost_pattern=adapter.lost_pattern,
        heartbeat_pattern=adapter.heartbeat_pattern,
        protocol=adapter.protocol,
    )
    for adapter in full_adapters()
}
# The agents whose own command line, editor and output moot knows. The others speak ACP.
AGENT_CLIS = {name: profile for name, profile in BUILT_IN.items() if profile.protocol == "plain"}
PROMPT_SYNTAX = {each.name: each.prompt_syntax for each in full_adapters() if each.prompt_syntax}
WITHOUT_COST = [adapter.name for adapter in full_adapters() if not adapter.reports_cost]

_AGENT_CLI = "|".join(AGENT_CLIS)
_AGENT_AS_A_PROGRAM = (
    r"(?:^|[;&|(`\n]|\s-l?c\s)\s*"  # This is where a command begins.
    r"(?:(?:exec|env|timeout|nice|nohup|npx|then|do|[A-Za-z_]\w*=\S*|[-\d]\S*)\s+)*"
    rf"(?:\S*/)?({_AGENT_CLI})(?:-code|-cli|-acp)?(?:@\S+)?(?![^\s;)])"
)
_JSON_FLAG = r"\s(--(experimental-)?json|(--output-format|-o)[\s='\"]+(stream-)?json)(?![\w.-])"


def program_of(agent: str, command: Sequence[str]) -> str:
    """Return the name of what a session runs: its profile, or else its command's program."""
    return agent or (os.path.basename(command[0]) if command else "")


def profile_of(command: tuple[str, ...]) -> Profile:
    """Return the profile of a session that has a command of its own."""
    is_acp = command[:1] == (SPEAKS_ACP,)
    return Profile(command[1:], protocol="acp") if is_acp else Profile(command)


def agent_cli_of(command: Sequence[str]) -> str:
    """Return the agent CLI that a command runs, also through `env`, `npx` or `sh -c`, or ""."""
    line = " ".join([*map(os.path.basename, command[:1]), *command[1:]])
    found = re.search(_AGENT_AS_A_PROGRAM, line) or re.search(rf"\{{hooks:({_AGENT_CLI})\}}", line)
    return found[1] if found else ""


def has_json_flag(command: Sequence[str]) -> bool:
    """Return whether a command has an agent CLI's flag for JSON, without which no usage is read."""
    return bool(re.search(_JSON_FLAG, " ".join(command)))
