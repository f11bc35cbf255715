"""How much of a tool's output each agent passes on to its model without cutting it."""

import os

from ...actors.adapters import AGENT_NAMES, ambient_adapters, light_adapter


class Capacity:
    """A size of output. With `is_a_guess`, it is not known that the reader cuts anything longer."""

    def __init__(self, size: int, lines: int = 1 << 30, *, is_a_guess: bool = False) -> None:
        self.size = size
        self.lines = lines
        self.is_a_guess = is_a_guess

    def fits(self, size: int, lines: int) -> bool:
        return size <= self.size and lines <= self.lines


def capacity_of_this_shell() -> Capacity | None:
    """Return the least capacity of the agents whose shell this is. MOOT_AGENT_MODE lifts it."""
    if os.environ.get("MOOT_AGENT_MODE") in ("0", "1"):
        return None
    agents = [each for each in ambient_adapters() if each.runs_this_command()]
    limits = [(agent.output_bytes, agent.output_lines) for agent in agents if agent.output_bytes]
    return Capacity(*min(limits)) if limits else None


def capacity_of_client(name: str) -> Capacity:
    """Return an MCP client's capacity by its name, such as `claude-code`."""
    agent = name.partition("-")[0]
    if agent in AGENT_NAMES and (adapter := light_adapter(agent)).output_bytes:
        return Capacity(adapter.output_bytes, adapter.output_lines)
    return Capacity(30_000, is_a_guess=True)
