"""What a process imports, from the profile that Python prints of it."""

import sys
from pathlib import Path

_ROOT = Path(__file__).parents[2]
# Each adds a twentieth or more to the time of a command or a hook.
_HEAVY = {
    *("argparse", "attrs", "dataclasses", "datetime", "enum", "json", "locale", "psutil", "re"),
    *("signal", "socket", "subprocess", "trio", "typing", "uuid"),
}
_MOST_OF_OUR_OWN = 45


def profiled_moot(folder):
    """A command for `moot` that imports nothing first, unlike an editable install."""
    (folder / "moot").mkdir(parents=True)
    for package in ("actors", "cli", "gateway", "storage"):
        (folder / "moot" / package).symlink_to(_ROOT / package)
    start = f"import sys; sys.path.append({str(folder)!r}); from moot.cli.main import main; main()"
    return [sys.executable, "-P", "-S", "-X", "importtime", "-c", start]


def assert_nothing_heavy_in(profile, expected_module):
    imported = {line.rpartition("|")[2].strip() for line in profile.splitlines()}
    assert expected_module in imported
    assert not imported & _HEAVY
    assert sum(name.startswith("moot.") for name in imported) <= _MOST_OF_OUR_OWN
