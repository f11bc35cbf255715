"""Installs a copy of the checkout into a fresh environment, without a network."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))

_NOT_SOURCE = shutil.ignore_patterns(
    ".git", ".venv", ".*cache", ".hypothesis", "__pycache__", "*.egg-info", "build", "dist"
)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_checkout(folder):
    """A build writes into its source tree, so it gets one of its own."""
    return shutil.copytree(ROOT, folder / "source", ignore=_NOT_SOURCE)


class Environment:
    """Has only the dependencies that pyproject.toml declares, borrowed from this environment."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.bin = folder / "bin"
        self.python = self.bin / "python"
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
        self.borrow(PROJECT["project"]["dependencies"])

    def borrow(self, requirements):
        for requirement in map(Requirement, requirements):
            if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
                continue
            found = distribution(requirement.name)
            for name in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                if not os.path.lexists(self.packages / name):
                    (self.packages / name).symlink_to(found.locate_file(name))
            self.borrow(found.requires or ())

    def install(self, what):
        pip = (sys.executable, "-m", "pip", "--python", self.python)
        run(*pip, "install", "--no-index", "--no-build-isolation", what)


def install_from_wheel(folder):
    source, environment = copy_checkout(folder), Environment(folder / "venv")
    run(sys.executable, "-m", "build", "--no-isolation", source)  # by way of the sdist
    [wheel] = source.glob("dist/*.whl")
    environment.install(wheel)
    shutil.rmtree(source)
    return environment


def install_from_git(folder):
    source, environment = copy_checkout(folder), Environment(folder / "venv")
    no_settings = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost")
    for words in (["init"], ["add", "."], ["commit", "--message", "A copy"]):
        run(*git, *words, env=no_settings)
    environment.borrow(PROJECT["build-system"]["requires"])
    environment.install(f"git+{source.as_uri()}")
    shutil.rmtree(source)
    return environment
