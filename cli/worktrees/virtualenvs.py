"""Overlays of the user's Python virtualenvs, one for each worktree.

An overlay is a virtualenv that sees all the original's packages and scripts, but has its own
installs. Without it, a set-up such as `pip install -e .` would point the user's virtualenv at the
worktree.
"""

import os
import re
import shutil
from collections.abc import Mapping
from glob import escape, glob
from hashlib import blake2s
from pathlib import Path

from .files import remove_path

OVERLAYS_FOLDER = "venvs"  # in a worktree's state folder
IMPORT_HOOK_FOLDER = "python"  # in the same folder

_MAX_SCRIPT_BYTES = 64 << 10


def is_virtualenv(folder: str) -> bool:
    return os.path.isabs(folder) and os.path.exists(os.path.join(folder, "pyvenv.cfg"))


def active_virtualenv(variables: Mapping[str, str]) -> str:
    """Return the virtualenv of the `python3` on the PATH, or ""."""
    python = shutil.which("python3", path=variables.get("PATH", os.defpath)) or ""
    folder = os.path.dirname(os.path.dirname(python))
    return folder if is_virtualenv(folder) else ""


def ensure_overlay(original: str, state: str) -> str:
    """Return the path of a virtualenv's overlay, creating it if it is missing or out of date."""
    name = blake2s(os.fsencode(os.path.realpath(original)), digest_size=4).hexdigest()
    overlay = Path(state, OVERLAYS_FOLDER, name)
    stamp, version = overlay / "made-from", str(os.stat(f"{original}/bin").st_mtime_ns)
    if not (stamp.exists() and stamp.read_text() == version):
        remove_path(str(overlay))
        (overlay / "bin").mkdir(parents=True)
        shutil.copy(os.path.join(original, "pyvenv.cfg"), overlay)
        _expose_packages(original, overlay, os.path.join(state, IMPORT_HOOK_FOLDER))
        _copy_programs(original, overlay)
        stamp.write_text(version)
    return str(overlay)


def _expose_packages(original: str, overlay: Path, hook: str) -> None:
    """Write `.pth` files that give the overlay the original's packages and the import hook."""
    for packages in glob(f"{escape(original)}/lib/*/site-packages"):
        own = overlay / os.path.relpath(packages, original)
        own.mkdir(parents=True)
        # The hook's folder is here too, for a command that sets a PYTHONPATH of its own.
        first = f"import sys; {hook!r} in sys.path or sys.path.insert(0, {hook!r})"
        (own / "zz-moot.pth").write_text(f"{first}\nimport site; site.addsitedir({packages!r})\n")


def _copy_programs(original: str, overlay: Path) -> None:
    """Fill the overlay's `bin`: link binaries, and copy scripts with their paths rewritten."""
    names = {original, os.path.realpath(original)}
    original_path = re.compile(b"|".join(re.escape(os.fsencode(name)) for name in names))
    for program in Path(original, "bin").iterdir():
        copy = overlay / "bin" / program.name
        is_small = program.is_file() and program.stat().st_size < _MAX_SCRIPT_BYTES
        script = program.read_bytes() if is_small and not program.is_symlink() else b""
        if b"\0" not in script and original_path.search(script):
            copy.write_bytes(original_path.sub(lambda _: bytes(overlay), script))
            shutil.copymode(program, copy)
        elif program.name.startswith(("python", "pypy")) or not is_small or b"\0" in script:
            copy.symlink_to(program.resolve())
        else:
            shutil.copy(program, copy)
