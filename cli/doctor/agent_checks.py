"""The doctor's checks of the agent CLIs: their hooks, and the profiles that start them."""

import os
import shutil
from collections.abc import Iterator
from functools import cache

from ...actors.adapters import full_adapter
from ...actors.base.text import shell_word
from ...actors.config.profiles import AGENT_CLIS, BUILT_IN
from ...actors.config.settings import Config
from ..hooks.installing import installations
from ..hooks.preflight import check_version
from .findings import Finding, fault, ok, warning

_check_version = cache(check_version)  # Both checks ask, and a CLI can take seconds to answer.


def check_hooks() -> Iterator[Finding]:
    """Check that installed hooks work, and that their agent CLIs are recent enough."""
    # In the home folder, the project's settings are the user's.
    found = {hooks.path: hooks for hooks in installations() if hooks.installed or hooks.problem}
    for hooks in found.values():
        if hooks.works and (outdated := _check_version(full_adapter(hooks.agent), hooks.agent)):
            yield fault(*outdated)
        elif hooks.problem:
            yield Finding("fault" if hooks.installed else "warning", hooks.problem, hooks.remedy)
        else:
            yield ok(f"Installed for {hooks.agent} in {hooks.path}.")
    if not found:
        yield ok("None here. An agent that you start by hand needs `moot hooks install`.")


def check_profiles(config: Config) -> Iterator[Finding]:
    """Check each profile's program. A built-in profile that is not installed is no fault."""
    ready: list[str] = []
    problems: list[Finding] = []
    for name, profile in config.agents.items():
        program = "".join(profile.command[:1])
        if not shutil.which(program):
            if profile != BUILT_IN.get(name):
                detail = f"The profile {name} runs {shell_word(program)}, which is not on PATH."
                remedy = f"Install it, or mend [agents.{name}] in config.toml."
                problems.append(fault(detail, remedy))
        elif problem := _check_program(program):
            problems.append(problem)
        else:
            ready.append(name)
    if ready or not problems:
        yield ok(f"Ready: {', '.join(ready)}." if ready else "No agent CLI is on PATH.")
    yield from dict.fromkeys(problems)


def _check_program(program: str) -> Finding | None:
    """Check an agent CLI's version and hooks. Skip other programs, which may act on the flag."""
    agent = os.path.basename(program)
    if agent not in AGENT_CLIS:
        return None
    if outdated := _check_version(full_adapter(agent), program):
        return fault(*outdated)
    switch = next(full_adapter(agent).hook_switches(), None)
    return warning(*switch) if switch else None
