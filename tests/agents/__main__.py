"""`python -m tests.agents [PYTEST ARGS]`: installs the agent CLIs, and tests them offline."""

import os
import shutil
import sys
from pathlib import Path

from .install import ROOT, install

_KEPT_VARIABLES = ("CI", "TERM", "TMPDIR")


def main():
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
    for program in ("node", "npm", "unshare", "ip"):
        if not shutil.which(program, path=path):
            sys.exit(
                f"These tests need Linux with Node 20, npm and iproute2: {program} is missing."
            )
    install()
    arguments = sys.argv[1:]
    names_tests = any(Path(word.partition("::")[0]).suffix == ".py" for word in arguments)
    tests = [] if names_tests else [str(ROOT / "tests" / "agents")]
    pytest = [sys.executable, "-m", "pytest", "-o", "addopts=-ra", *tests, *arguments]
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    kept = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
    command = [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *pytest]
    os.execvpe("unshare", command, kept | {"PATH": path, "LANG": "C.UTF-8"})


main()
