"""What installing and removing hooks does to an agent CLI, and whether the doctor agrees."""

import json
import shutil
import subprocess

import pytest

from moot.actors.adapters.codex.adapter import hash_of
from tests.support import first_release
from tests.support.shell import SCRIPTS
from tests.support.waiting import TIMEOUT

from .by_hand import ONE_TURN, install, take_a_turn, trust, trust_moots_hooks
from .model import run
from .worker import PRIMER, each_agent

SETTINGS = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
# With these, an agent says what became of each hook.
VERBOSE = {
    "claude": ["--output-format", "stream-json", "--verbose", "--include-hook-events"],
    "codex": [],
    "gemini": [],
}


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)


def hooks_status(moot):
    findings = moot("doctor", code=None).json["findings"]
    [status] = [finding["status"] for finding in findings if finding["check"] == "hooks"]
    return status


@each_agent
def test_a_teammate_without_moot_notices_nothing(moot, model, agent):
    install(moot, agent)
    path = moot.env["PATH"].replace(SCRIPTS, "/nowhere")
    assert not shutil.which("moot", path=path)
    write(moot.folder.parent / "user" / ".profile", f"PATH='{path}'\n")
    model.script(agent, run("pwd"))
    printed = subprocess.check_output(
        [*ONE_TURN[agent], *VERBOSE[agent]],
        env=moot.env | {"PATH": path},
        cwd=moot.folder,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=TIMEOUT,
    )
    assert ["Begin." in text for text in model.texts(agent)] == [True, True]
    for complaint in ("moot: not found", "command not found", " Failed", '"outcome":"error"'):
        assert complaint not in printed + model.texts(agent)[-1]


def test_codex_still_trusts_its_users_hooks_after_an_upgrade_and_a_removal(moot):
    path = first_release.install(moot.folder, "codex")
    settings = json.loads(path.read_text())
    inside, after = (
        {"type": "command", "command": f"echo {word} >> ran", "timeout": 15}
        for word in ("inside", "after")
    )
    settings["hooks"]["SessionStart"][0]["hooks"].append(inside)
    settings["hooks"]["Stop"].append({"hooks": [after]})
    path.write_text(json.dumps(settings))
    trust(moot, {f"{path}:session_start:0:1": hash_of("session_start", inside)})
    trust(moot, {f"{path}:stop:1:0": hash_of("stop", after)})
    for verb in ("install", "remove"):
        moot("hooks", verb, "codex")
        take_a_turn(moot, "codex")
    assert (moot.folder / "ran").read_text().split() == ["inside", "after"] * 2


USERS_ALL_OFF = {"user/.claude/settings.json": '{"disableAllHooks": true}'}
LOCAL = "project/.claude/settings.local.json"


@pytest.mark.parametrize(
    ("agent", "files", "variables", "hooks_run"),
    [
        ("claude", USERS_ALL_OFF, {}, False),
        ("claude", {LOCAL: '{"disableAllHooks": true}'}, {}, False),
        ("claude", USERS_ALL_OFF | {LOCAL: '{"disableAllHooks": false}'}, {}, True),
        ("claude", {}, {"CLAUDE_CODE_SIMPLE": "1"}, False),
        ("claude", {}, {"CLAUDE_CODE_SAFE_MODE": "1"}, False),
        ("claude", {"project/.claude/settings.json": "\ufeff{}"}, {}, True),
        ("codex", {"project/.codex/config.toml": "[features]\nhooks = false"}, {}, False),
        ("codex", {"project/.codex/hooks.json": "\ufeff{}"}, {}, False),
        ("gemini", {"project/.gemini/settings.json": "{\n// Mine.\n}"}, {}, True),
        *(
            ("gemini", {"project/.gemini/settings.json": f'{{"hooksConfig": {off}}}'}, {}, False)
            for off in ('{"enabled": false}', '{"disabled": ["moot"]}')
        ),
    ],
)
def test_the_doctor_says_ok_only_if_the_hooks_run(moot, model, agent, files, variables, hooks_run):
    for name, text in files.items():
        write(moot.folder.parent / name, text)
    moot.env |= variables
    moot("hooks", "install", agent)
    if agent == "codex":
        trust_moots_hooks(moot)
    take_a_turn(moot, agent)
    assert (PRIMER in model.texts(agent)[0]) == hooks_run
    assert hooks_status(moot) == ("ok" if hooks_run else "fault")


def test_the_doctor_names_a_project_that_codex_distrusts(moot, model):
    install(moot, "codex")
    config = moot.folder.parent / "user" / ".codex" / "config.toml"
    config.write_text(config.read_text().replace('"trusted"', '"untrusted"'))
    take_a_turn(moot, "codex")
    assert PRIMER not in model.texts("codex")[0]
    assert hooks_status(moot) == "fault"
