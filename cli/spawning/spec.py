"""The specification of a run: everything that its runner needs to know."""

from collections.abc import Mapping
from typing import NamedTuple

from ...actors.adapters.base.permissions import Grant


class TmuxServer(NamedTuple):
    """The tmux server of one detached run."""

    program: str
    socket: str


class RunSpec(NamedTuple):
    """What to run, where and how. The daemon writes it into the run's folder for the runner.

    It holds the run's environment, so it is a private file. It never holds the session's token.
    """

    home: str
    session_id: str
    command: list[str]
    cwd: str
    inherited: dict[str, str]  # the variables of whoever created the session
    env: dict[str, str]  # the session's own variables, which override the inherited ones
    stop_grace: float  # seconds between SIGTERM and SIGKILL
    version: str = ""  # of the moot that wrote this
    agent_cli: str = ""  # the name of its adapter, or empty for a plain command

    # What to look for in the output. The patterns come from the profile.
    conversation_pattern: str = ""
    lost_pattern: str = ""
    provider_errors: Mapping[str, str] = {}
    conversation: str = ""  # the id that moot chose, for an agent that prints none

    # For a headless run.
    stdin: str = ""
    prints_json: bool = False
    reports_usage: bool = False
    agents_folder: str = ""  # where the agent CLI keeps its settings and transcripts

    # For an interactive run.
    tmux: TmuxServer | None = None  # None in a person's own terminal
    interrupt_key: str = ""
    is_ready_when_awaiting: bool = False
    arms_a_pager: bool = False
    is_silent_until_prompted: bool = False

    # For a run of an ACP agent.
    prompt: str = ""
    resumes: str = ""  # the id of the conversation to resume
    approvals: bool = False  # whether permission requests go to the operator
    keep_warm: float = 0  # seconds for which the agent stays up after the run
    model: str = ""
    grant: Grant = Grant()
