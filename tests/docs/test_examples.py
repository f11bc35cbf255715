"""The examples and recipes run as they are written."""

import subprocess
import sys

import pytest

from tests.support.needs import need
from tests.support.waiting import TIMEOUT

from .pages import DOCS, blocks, page, sections

pytestmark = pytest.mark.slow_after_first

RECIPES = sections(page("recipes.md"))


def output_of(moot, *command):
    """Runs it as a person would, in the scratch folder."""
    env = moot.with_env(MOOT_AGENT_MODE="", TMPDIR=str(moot.folder)).env
    done = subprocess.run(
        command,
        env=env,
        cwd=moot.folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIMEOUT * 1.5,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("title", RECIPES)
def test_a_recipe_prints_what_its_page_says(moot, title):
    need("jq")
    need("curl")
    [script], [output] = blocks(RECIPES[title], "sh"), blocks(RECIPES[title], "output")
    assert output_of(moot, need("bash"), "-euo", "pipefail", "-c", script) == output


def test_the_demo_tells_its_story_and_leaves_nothing_behind(moot):
    story = output_of(moot, sys.executable, DOCS / "examples" / "demo.py")
    for line in [
        "writer  answers: The changelog is drafted.",
        "lead -> migrator -> lead",
        "| The lead says: No, keep it until v3.",
        "tester has ended: its run exited with code 1",
        "tester  answers: All 212 tests pass.",
        "| Two entries break the API",
        "night: 3 landed, 1 failed",
    ]:
        assert line in story
    assert list(moot.folder.iterdir()) == []


def test_the_supervisor_is_woken_interrupted_and_revived(moot):
    assert output_of(moot, sys.executable, DOCS / "examples" / "supervisor.py").splitlines() == [
        "woken: Building the docs, which takes all night.",
        "interrupted: Dropped it.",
        "crashed: builder has ended: the disk is full.",
        "revived: Released.",
    ]


def test_the_programs_on_the_embedding_page_run(moot):
    on_asyncio, script, _ = blocks(page("embedding.md"), "python")
    lead = moot.session("lead")
    assert output_of(moot, sys.executable, "-c", on_asyncio) == "api green\n"
    assert output_of(moot, sys.executable, "-c", script) == "Yes\n"
    assert lead("msg", "inbox").lines == []
