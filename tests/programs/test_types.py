"""Users' programs pass mypy and pyright, both in strict mode, and their mistakes do not."""

import json
import os
import re
import shutil
import subprocess
import sys

import attrs
import pytest

import moot.actors
from moot.actors.handles.verbs import Verb, Verbs
from tests.docs.pages import DOCS, blocks

MISTAKES = """
from moot.actors import Handle, Snet  # wrong


async def mistakes(me: Handle) -> None:
    await me.send("api", "x", key="k", quiet=True)
    await me.send("api")  # wrong
    await me.send("api", "x", key=1)  # wrong
    await me.send("api", "x", queit=True)  # wrong
    await me.arm(timeout="1m")  # wrong
    print((await me.page()).txet)  # wrong
"""


def every_verb():
    """A program that calls each verb on both handles, with each argument by name and by place."""
    lines = [
        "from typing import Any, assert_type",
        "import moot.actors",
        "from moot.gateway import BlockingHandle",
        "async def verbs(handle: moot.actors.Handle, blocking: BlockingHandle, x: Any) -> None:",
        *(f"    print(moot.actors.{name})" for name in moot.actors.__all__),
    ]
    for name, verb in vars(Verbs).items():
        if isinstance(verb, Verb):
            fields = attrs.fields(verb._kind)
            by_name = ", ".join(f"{field.alias}=x" for field in fields)
            by_place = ", ".join("x" for field in fields if not field.kw_only)
            result = f"moot.actors.{verb._kind.result.__name__}"
            lines.append(f"    assert_type(await handle.{name}({by_name}), {result})")
            lines.append(f"    assert_type(blocking.{name}({by_place}), {result})")
    return "\n".join(lines)


@pytest.fixture
def programs(tmp_path):
    for path in (DOCS / "examples").glob("*.py"):
        shutil.copy(path, tmp_path)
    for path in DOCS.rglob("*.md"):
        for number, code in enumerate(blocks(path.read_text(), "python")):
            (tmp_path / f"{path.stem}_{number}.py").write_text(code)
    (tmp_path / "every_verb.py").write_text(every_verb())
    (tmp_path / "mistakes.py").write_text(MISTAKES)
    (tmp_path / "pyrightconfig.json").write_text(json.dumps({"typeCheckingMode": "strict"}))
    return tmp_path


@pytest.mark.parametrize(
    "checker",
    [["mypy", "--strict", "."], ["pyright", "--pythonpath", sys.executable]],
    ids=["mypy", "pyright"],
)
def test_only_the_mistakes_are_rejected(programs, site, checker):
    env = os.environ | {"PYTHONPATH": str(site)}
    command = [sys.executable, "-m", *checker]
    done = subprocess.run(command, cwd=programs, env=env, capture_output=True, text=True)
    rejected = re.findall(r"(\w+\.py):(\d+)(?::\d+ -|:) error", done.stdout)
    wrong = [n for n, line in enumerate(MISTAKES.splitlines(), 1) if line.endswith("# wrong")]
    assert set(rejected) == {("mistakes.py", str(n)) for n in wrong}, done.stdout + done.stderr
