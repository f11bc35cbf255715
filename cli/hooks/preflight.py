"""What `moot run` warns of: an agent CLI that is too old, or that would skip moot's hooks."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ...actors.adapters.base.adapter import Adapter
from ...actors.adapters.base.settings import Problem, read_text, write_if_changed
from ...actors.base.home import Home
from ...actors.config.command_lines import CommandLine, read_command_line

_VERSION_TIMEOUT_SECONDS = 30


def find_problems(command: Sequence[str], home: Home) -> Iterator[Problem]:
    """Yield the warnings for an agent's command line."""
    if not (line := read_command_line([word for word in command if "{hooks:" not in word])):
        return
    if too_old := _check_version_once(line, home):
        yield too_old
    if switch := next(line.adapter.hook_switches(), None):
        yield switch
    for flag, value, _ in line.arguments:
        if line.adapter.switches_hooks_off(flag, value):
            cost = "Without them it has to fetch its mail, and its conversation is not resumed."
            yield Problem(f"With this {flag}, {line.agent} runs without moot's hooks.", cost)


def check_version(adapter: Adapter, program: str) -> Problem | None:
    """Return a problem if `program --version` is too old. One that names no version passes."""
    least, version = adapter.least_version, _version_of(adapter, program)
    if version and [*map(int, version.split("."))] < [*map(int, least.split("."))]:
        problem = f"{program} {version} is too old: moot needs {least} or later."
        return Problem(problem, f"Update {program}.")
    return None


def _check_version_once(line: CommandLine, home: Home) -> Problem | None:
    """Check the version unless this very program has passed before, since that takes seconds."""
    if not (program := shutil.which(line.program)):
        return None
    record = home.file("profiles", f"{line.agent}-version-checked")
    identity = [os.path.realpath(program), os.stat(program).st_ctime_ns, line.adapter.least_version]
    if read_text(record) == json.dumps(identity):
        return None
    if not (too_old := check_version(line.adapter, line.program)):
        with suppress(OSError):  # The version is then checked again next time.
            write_if_changed(record, json.dumps(identity))
    return too_old


def _version_of(adapter: Adapter, program: str) -> str:
    """Return the version that `program --version` prints, or "" if that fails."""
    # Even for this, an agent may write to its folder, so it is given a scratch one.
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        suppress(OSError, subprocess.SubprocessError),
    ):
        output = subprocess.check_output(
            [program, "--version"],
            env=os.environ | ({adapter.home_variable: scratch} if adapter.home_variable else {}),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_VERSION_TIMEOUT_SECONDS,
        )
        if found := re.search(r"\d+\.\d+\.\d+", output.decode(errors="replace")):
            return found[0]
    return ""
