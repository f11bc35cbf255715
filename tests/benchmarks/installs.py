"""The programs under test, each in a cached environment of its own."""

import hashlib
import re
import shutil
import sys
import tempfile
import tomllib
import venv
from functools import cache
from pathlib import Path

from .bench import CACHE, ROOT
from .stopwatch import run

HCOM_VERSION = "0.7.31"
PIP_VERSION = "26.3.1"

_FOLDERS = ("storage", "actors", "gateway", "cli")
_FILES = ("pyproject.toml", "README.md", "LICENSE")


def digest_of(paths):
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()[:12]


@cache
def moot_bin():
    """Where the work tree is installed as a wheel. An editable install starts more slowly."""
    environment = CACHE / "moot"
    stamp = environment / "source-digest"
    with tempfile.TemporaryDirectory() as scratch:
        source = _copy_source(Path(scratch))
        digest = digest_of(path for path in source.rglob("*") if path.is_file())
        if not (stamp.exists() and stamp.read_text() == digest):
            _install(
                environment, "moot", f"{source}[postgres]", "--constraint", _write_pins(source)
            )
            stamp.write_text(digest)
    return environment / "bin"


def hcom_program():
    program = CACHE / f"hcom-{HCOM_VERSION}" / "bin" / "hcom"
    if not program.exists():
        _install(program.parents[1], "hcom", f"hcom=={HCOM_VERSION}")
    return program


def _copy_source(target):
    """A build in the work tree would leave files there, and pick up its own stale ones."""
    for folder in _FOLDERS:
        shutil.copytree(ROOT / folder, target / folder, ignore=shutil.ignore_patterns("*.pyc"))
    for file in _FILES:
        shutil.copy(ROOT / file, target)
    return target


def _write_pins(source):
    project = tomllib.loads((source / "pyproject.toml").read_text())["project"]
    pins = source / "pins.txt"
    pins.write_text(re.sub(r"\[.*\]", "", "\n".join(project["optional-dependencies"]["dev"])))
    return pins


def _install(environment, name, *arguments):
    print(f"Installing {name} in {environment.relative_to(ROOT)}", file=sys.stderr)
    # Without pip and setuptools, whose start-up hook would slow the bare Python we compare with.
    venv.create(environment, symlinks=True)
    python = environment / "bin" / "python"
    run([_current_pip(), "-m", "pip", "--python", python, "install", *arguments])


@cache
def _current_pip():
    """A Python that has it. An older pip writes a launcher that imports `re`, which takes time."""
    environment = CACHE / f"pip-{PIP_VERSION}"
    venv.create(environment, symlinks=True)
    python = environment / "bin" / "python"
    run([sys.executable, "-m", "pip", "--python", python, "install", f"pip=={PIP_VERSION}"])
    return python
