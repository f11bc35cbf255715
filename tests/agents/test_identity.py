"""An agent stays itself, whatever lies between it and moot's hooks and commands."""

import os
import sys

import pytest

from tests.support.shell import MOOT, is_alive

from .by_hand import install, senders, take_a_turn
from .model import decide, run
from .worker import PRIMER, at_rest, each_agent, sending, start


@each_agent
def test_a_session_outlives_whatever_wraps_its_hooks(moot, model, agent, tmp_path):
    install(moot, agent)
    (wrapper := tmp_path / "wrappers" / "moot").parent.mkdir()
    wrapper.write_text(f"""#!{sys.executable}
import subprocess, sys
command = f"{MOOT} {{' '.join(sys.argv[1:])}}; true"
subprocess.run(["timeout", "10", "sh", "-c", command])
""")
    wrapper.chmod(0o755)
    moot.env["PATH"] = f"{wrapper.parent}{os.pathsep}{moot.env['PATH']}"
    (tmp_path / "user" / ".profile").write_text(f"PATH='{moot.env['PATH']}'\n")
    owners_alive = []

    def with_mail(_):
        owners_alive.append(is_alive(moot.client().session(f"{agent}-project").pid))
        moot("msg", "send", f"{agent}-project", "mind the gap")
        return run("moot msg send operator alive")

    model.script(agent, decide(with_mail))
    take_a_turn(moot, agent)

    assert owners_alive == [True]
    assert senders(moot) == {"alive": f"{agent}-project"}
    assert [model.texts(agent)[-1].count(words) for words in (PRIMER, "mind the gap")] == [1, 1]


@pytest.fixture
def _in_github_actions(moot, tmp_path):
    """There Gemini hides nearly every variable from its hooks and commands."""
    moot.env["GITHUB_SHA"] = "0" * 40
    yield
    stray = tmp_path / "user" / ".local" / "state" / "moot"
    if stray.exists():
        moot.with_env(MOOT_HOME=str(stray))("daemon", "stop")
        pytest.fail("A second daemon was started.")


@pytest.mark.usefixtures("_in_github_actions")
def test_a_run_of_gemini_is_itself_though_it_hides_moots_variables(moot, model):
    model.script("gemini", sending(moot, run("moot msg send operator hi"), "mind the gap"))
    start(moot, "gemini")
    at_rest(moot)
    assert senders(moot) == {"hi": "worker"}
    assert [text.count("mind the gap") for text in model.texts("gemini")] == [0, 1]


@pytest.mark.usefixtures("_in_github_actions")
def test_a_hand_started_gemini_is_itself_though_it_hides_moots_variables(moot, model):
    install(moot, "gemini")
    model.script("gemini", run("moot msg send operator hi"))
    take_a_turn(moot.with_env(MOOT_SESSION_NAME="api"), "gemini")
    assert senders(moot) == {"hi": "api"}
    assert PRIMER in model.texts("gemini")[0]
