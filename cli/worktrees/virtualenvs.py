"""Stand-ins for the user's Python virtualenvs, one for each worktree.

A stand-in has all the packages and scripts of the original, but installs apart from it. Without
one, a set-up such as `pip install -e .` would point the user's own virtualenv at the worktree.
"""

import os
import re
import shutil
from collections.abc import Mapping
from glob import escape, glob
from hashlib import blake2s
from pathlib import Path

from .files import remove_path

STAND_INS = "venvs"  # in a worktree's state folder
IMPORT_HOOK = "python"  # likewise

_LARGEST_SCRIPT_BYTES = 64 << 10


def is_a_virtualenv(folder: str) -> bool:
    return os.path.isabs(folder) and os.path.exists(os.path.join(folder, "pyvenv.cfg"))


def active_virtualenv(variables: Mapping[str, str]) -> str:
    """Returns the virtualenv that `python3` is from, if it is from one."""
    python = shutil.which("python3", path=variables.get("PATH", os.defpath)) or ""
    folder = os.path.dirname(os.path.dirname(python))
    return folder if is_a_virtualenv(folder) else ""


def stand_in_for(original: str, state: str) -> str:
    """Returns the path of a virtualenv's stand-in, and makes it if it is missing or out of date."""
    name = blake2s(os.fsencode(os.path.realpath(original)), digest_size=4).hexdigest()
    stand_in = Path(state, STAND_INS, name)
    done, version = stand_in / "made-from", str(os.stat(f"{original}/bin").st_mtime_ns)
    if not (done.exists() and done.read_text() == version):
        remove_path(str(stand_in))
        (stand_in / "bin").mkdir(parents=True)
        shutil.copy(os.path.join(original, "pyvenv.cfg"), stand_in)
        _borrow_packages(original, stand_in, os.path.join(state, IMPORT_HOOK))
        _borrow_programs(original, stand_in)
        done.write_text(version)
    return str(stand_in)


def _borrow_packages(original: str, stand_in: Path, hook: str) -> None:
    for packages in glob(f"{escape(original)}/lib/*/site-packages"):
        own = stand_in / os.path.relpath(packages, original)
        own.mkdir(parents=True)
        # The hook's folder is here too, for a command that sets a PYTHONPATH of its own.
        first = f"import sys; {hook!r} in sys.path or sys.path.insert(0, {hook!r})"
        (own / "zz-moot.pth").write_text(f"{first}\nimport site; site.addsitedir({packages!r})\n")


def _borrow_programs(original: str, stand_in: Path) -> None:
    """Copies the scripts that name the original, such as `activate`, and links all others."""
    names = {original, os.path.realpath(original)}
    its_path = re.compile(b"|".join(re.escape(os.fsencode(name)) for name in names))
    for program in Path(original, "bin").iterdir():
        copy = stand_in / "bin" / program.name
        is_small = program.is_file() and program.stat().st_size < _LARGEST_SCRIPT_BYTES
        script = program.read_bytes() if is_small and not program.is_symlink() else b""
        if b"\0" not in script and its_path.search(script):
            copy.write_bytes(its_path.sub(lambda _: bytes(stand_in), script))
            shutil.copymode(program, copy)
        elif program.name.startswith(("python", "pypy")) or not is_small or b"\0" in script:
            copy.symlink_to(program.resolve())
        else:
            shutil.copy(program, copy)
