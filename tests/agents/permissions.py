"""The agents whose permission prompts moot can answer, and a call that brings one up."""

import pytest

from .model import run, use

each_asking_agent = pytest.mark.parametrize("agent", ["claude", "codex"])


def touch(agent, name):
    """A call that the agent may not make without asking."""
    if agent == "claude":
        return run(f"touch {name}")
    leave = {"sandbox_permissions": "require_escalated", "justification": "To write."}
    return use("exec_command", cmd=f"touch {name}", **leave)


def made(moot):
    return {path.name for path in moot.folder.iterdir()} - {".git"}
