"""The environment variables that say which daemon to call, as whom, and from which agent's shell.

An agent may hide moot's variables from its hooks and commands. Those would then call another
daemon, as its operator, so the variables are recovered here.
"""

import os
from collections.abc import Mapping

from ...actors.adapters import ambient_adapters, light_adapters
from ...actors.base.fast_imports import TYPE_CHECKING

if TYPE_CHECKING:
    from ...actors.adapters.base import LightAdapter

# Each pair holds a session's id and its name. The first pair that is set counts.
SESSION_VARIABLES = (
    ("MOOT_SESSION_ID", "MOOT_SESSION_NAME"),
    ("GRAITH_SESSION_ID", "GRAITH_SESSION_NAME"),
    ("ORBH_SESSION_ID", ""),
)
IDENTITY_VARIABLES = {"MOOT_TOKEN", *(name for pair in SESSION_VARIABLES for name in pair if name)}
_VARIABLES = {*IDENTITY_VARIABLES, "MOOT_HOME", "MOOT_URL", "XDG_STATE_HOME"}


def client_variables() -> dict[str, str]:
    """Return this process's own variables, together with any that its agent has hidden from it."""
    own = _chosen_from(os.environ)
    for adapter in ambient_adapters():
        for environment in adapter.original_environments():
            if original := _chosen_from(environment):
                # A command that sets one of them itself, as for another home, gets no others.
                return original if own.items() <= original.items() else own
    return own


def shell_adapters() -> "list[LightAdapter]":
    """Return the adapters of the agents in whose shell this process is. Agents may be nested."""
    return [adapter for adapter in ambient_adapters() if os.environ.get(adapter.shell_variable)]


def in_an_agents_shell() -> bool:
    return bool(shell_adapters())


def in_agent_mode() -> bool:
    if (chosen := os.environ.get("MOOT_AGENT_MODE")) in ("0", "1"):
        return chosen == "1"
    return any(map(os.environ.get, IDENTITY_VARIABLES)) or is_read_by_a_model()


def is_read_by_a_model() -> bool:
    """Return whether a known agent CLI runs the command. A script opts out by choosing a mode."""
    is_known = any(adapter.reads_this_output() for adapter in ambient_adapters())
    return is_known and os.environ.get("MOOT_AGENT_MODE") not in ("0", "1")


def unhidden_copies(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the same variables under the names that agents never hide."""
    prefixes = [adapter.unhidden_prefix for adapter in light_adapters() if adapter.unhidden_prefix]
    chosen = _chosen_from(environment)
    return {prefix + name: value for prefix in prefixes for name, value in chosen.items()}


def _chosen_from(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name in _VARIABLES if (value := environment.get(name))}
