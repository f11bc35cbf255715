"""One adapter for each agent CLI. No code outside this folder knows one agent from another.

Every module or package here, except `base`, is an adapter, and its name is the agent's name. It
sets `ADAPTER` to a subclass of `base.adapter.Adapter`, which documents the protocol. Adapters are
found by listing the folder, so a new agent needs no edit anywhere else.

An agent waits for moot's hooks and commands at every turn, so those have to start quickly. They
need only the part of the protocol in `base.LightAdapter`, and only that of the calling agent. An
adapter that is a package therefore keeps that part in its `__init__.py`, which imports nothing
slow, and the rest in its `adapter.py`.
"""

import os
import sys
from collections.abc import Iterable
from functools import cache

from ..base.fast_imports import TYPE_CHECKING

if TYPE_CHECKING:
    from .base import LightAdapter
    from .base.adapter import Adapter

_MODULES = {entry.removesuffix(".py") for entry in os.listdir(__path__[0])} - {"base"}
AGENT_NAMES = sorted(name for name in _MODULES if name.isidentifier() and name[0] != "_")

_PREFIXES = tuple(map(str.upper, AGENT_NAMES))


@cache
def light_adapter(name: str) -> "LightAdapter":
    """Return the part of an agent's adapter that is quick to import."""
    __import__(module := f"{__name__}.{name}")  # `importlib` would be one more import.
    return sys.modules[module].ADAPTER(name)


@cache
def full_adapter(name: str) -> "Adapter":
    is_a_package = os.path.isdir(os.path.join(__path__[0], name))
    __import__(module := f"{__name__}.{name}.adapter" if is_a_package else f"{__name__}.{name}")
    return sys.modules[module].ADAPTER(name)


def light_adapters() -> "list[LightAdapter]":
    return list(map(light_adapter, AGENT_NAMES))


def full_adapters() -> "list[Adapter]":
    return list(map(full_adapter, AGENT_NAMES))


def agents_with_hooks() -> list[str]:
    return [adapter.name for adapter in light_adapters() if adapter.events]


def adapters_owning(variables: Iterable[str]) -> "list[LightAdapter]":
    """Return the adapters that may know one of these environment variables, and import no other.

    An agent's variables begin with its name in capitals.
    """
    owned = [variable for variable in variables if variable.startswith(_PREFIXES)]
    names = (name for name in AGENT_NAMES for each in owned if each.startswith(name.upper()))
    return list(map(light_adapter, dict.fromkeys(names)))


@cache
def ambient_adapters() -> "list[LightAdapter]":
    """Return the adapters of the agents that may have started this process."""
    return adapters_owning(os.environ)
