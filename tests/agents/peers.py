"""The real agents that speak the Agent Client Protocol."""

from typing import NamedTuple

import pytest


class Peer(NamedTuple):
    command: list[str]
    tool: str


PEERS = {
    "gemini": Peer(["gemini", "--acp"], "mcp_moot_{}"),
    "opencode": Peer(["opencode", "acp"], "moot_{}"),
    "claude": Peer(["claude-agent-acp"], "mcp__moot__{}"),
    "codex": Peer(["codex-acp"], "mcp__moot.{}"),
}
each_peer = pytest.mark.parametrize("agent", PEERS)


def runners(moot):
    return [p.pid for p in moot.processes() if "moot.cli.runners.acp.runner" in p.cmdline()]
