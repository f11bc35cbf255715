"""`moot doctor` on hooks that are installed but would not run."""

import json
import os

import pytest

from tests.cli.findings import problems
from tests.support import first_release

pytestmark = pytest.mark.slow_after_first

ALL_OFF = '{"disableAllHooks": true}'
SWITCHES = [
    ("claude", "project/.claude/settings.local.json", ALL_OFF),
    ("claude", "project/.claude/settings.json", ALL_OFF),
    ("claude", ".claude/settings.json", "\ufeff" + ALL_OFF),
    ("gemini", ".gemini/settings.json", '{"hooksConfig": {"enabled": false}} // off'),
    ("gemini", "project/.gemini/settings.json", '{"hooksConfig": {"disabled": ["a", "moot"]}}'),
    ("gemini", "system/settings.json", '{"hooksConfig": {"enabled": false}}'),
    ("gemini", "system/system-defaults.json", '{"hooksConfig": {"disabled": ["moot"]}}'),
    ("codex", ".codex/config.toml", "[features]\r\nhooks = false\r\n"),
    ("codex", "project/.codex/config.toml", "features.codex_hooks = false"),
]


@pytest.fixture
def shell(moot, project):
    """It works in the project, and finds the scripts that stand in for the agent CLIs."""
    shell = moot.with_env(
        PATH=f"{moot.folder}{os.pathsep}{moot.env['PATH']}",
        GEMINI_CLI_SYSTEM_SETTINGS_PATH=str(moot.folder / "system" / "settings.json"),
    )
    shell.folder = project
    return shell


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize(("agent", "name", "text"), SWITCHES)
def test_a_setting_that_switches_hooks_off_is_named(moot, shell, agent, name, text):
    write(moot.folder / name, text)
    moot.script(agent, "echo 9.0.0")
    scope = ["--user"] if name.startswith("project") else []
    assert name in shell("hooks", "install", agent, *scope).err
    findings = shell("doctor", code=1).json["findings"]
    named = [(f["check"], f["status"]) for f in findings if str(moot.folder / name) in f["detail"]]
    assert named == [("hooks", "fault"), ("profiles", "warning")]


def test_a_folder_that_gemini_distrusts_is_named_until_a_nearer_rule_trusts_it(moot, shell):
    shell("hooks", "install", "gemini")
    path, levels = (
        moot.folder / ".gemini" / "trustedFolders.json",
        {str(moot.folder): "DO_NOT_TRUST"},
    )
    write(path, json.dumps(levels))
    assert str(path) in problems(shell, "hooks", code=1)[0]
    write(path, json.dumps(levels | {str(shell.folder / "src"): "TRUST_PARENT"}))
    assert problems(shell, "hooks") == []


def test_a_switch_that_a_nearer_file_overrides_is_no_fault(moot, shell):
    write(moot.folder / ".claude" / "settings.json", ALL_OFF)
    write(shell.folder / ".claude" / "settings.local.json", '{"disableAllHooks": false}')
    shell("hooks", "install", "claude")
    assert problems(shell, "hooks") == []


@pytest.mark.parametrize(
    ("agent", "wording", "old", "least"),
    [
        ("claude", "{} (Claude Code)", "2.1.250", "2.1.269"),
        ("codex", "codex-cli {}", "0.155.1", "0.156.0"),
        ("gemini", "{}", "0.9.0", "0.39.0"),
    ],
)
def test_a_cli_that_is_too_old_is_named_with_the_least_version(
    moot, shell, agent, wording, old, least
):
    moot.script(agent, f"echo '{wording.format(old)}'")
    [finding] = problems(shell, "profiles", code=1)
    assert f"{agent} {old} is too old: moot needs {least} or later" in finding
    moot.script(agent, f"echo '{wording.format(least)}'")
    assert problems(shell, "profiles") == []


def test_hooks_are_not_ok_for_a_cli_that_is_too_old(moot, shell):
    moot.script("claude", "echo 2.1.250")
    shell("hooks", "install", "claude")
    assert "too old" in problems(shell, "hooks", code=1)[0]


def test_changed_hooks_are_a_fault_that_its_remedy_ends(shell):
    first_release.install(shell.folder, "claude")
    [finding] = problems(shell, "hooks", code=1)
    assert finding.startswith("fault: Some of moot's entries")
    shell(*finding.split("`")[1].split()[1:])
    assert problems(shell, "hooks") == []
