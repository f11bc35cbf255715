"""An agent CLI with flags of the user's own. A script stands in for the CLI."""

import shlex

import pytest

from moot.actors.base.home import Home
from moot.actors.config.command_lines import for_later_runs, read_command_line
from moot.cli.hooks.preflight import find_problems
from tests.support.waiting import eventually


@pytest.mark.parametrize(
    ("given", "later"),
    [
        ("claude --model opus 'fix it'", "claude --model opus"),
        ("/opt/claude --verbose 'fix it' --add-dir a b", "/opt/claude --verbose --add-dir a b"),
        ("claude -c --effort=high -- --fix", "claude --effort=high"),
        ("claude --resume --model opus", "claude --model opus"),
        ("claude -r abc --fork-session --system-prompt '- a b'", "claude --system-prompt '- a b'"),
        ("codex resume --last -c a=1 -mbig 'fix it'", "codex -c a=1 -mbig"),
        ("codex --search 'fix it' -i a.png b.png", "codex --search"),
        ("gemini -y -i 'fix it' -r latest -m big", "gemini -y -m big"),
        ("codex exec 'fix it'", "codex exec 'fix it'"),
        ("claude -p 'fix it'", "claude -p 'fix it'"),
        ("vim -c notes", "vim -c notes"),
    ],
)
def test_later_runs_keep_the_flags_but_not_the_opening(given, later):
    assert for_later_runs(tuple(shlex.split(given))) == tuple(shlex.split(later))


def test_codex_gets_all_its_settings_before_a_subcommand():
    profile = read_command_line(["codex", "resume", "--last", "-c", "a=1"]).profile
    assert " ".join(profile.interactive) == "codex {hooks:codex} --no-daemon -c a=1 resume --last"
    assert not profile.interactive_resume


@pytest.mark.parametrize(
    ("flags", "warnings"),
    [
        ("claude --bare", 1),
        ("""claude --settings '{"disableAllHooks": true}'""", 1),
        ("claude --settings {} --system-prompt=--bare", 0),
        ("codex --disable hooks -c features.hooks=false", 2),
        ("codex --disable apps -s read-only", 0),
        ("gemini -s", 1),
    ],
)
def test_a_flag_that_defeats_the_hooks_is_named(tmp_path, flags, warnings):
    found = find_problems(shlex.split(f"/nowhere/{flags}"), Home(str(tmp_path)))
    assert sum("without moot's hooks" in warning.problem for warning in found) == warnings


def test_a_start_names_an_old_cli_and_repeats_neither_a_prompt_nor_a_passed_check(moot):
    moot.script(
        "claude",
        'if [ "$1" = --version ]; then echo >> asked; cat version; else echo "$*" >> runs; fi',
    )
    version, asked, runs = (moot.folder / name for name in ("version", "asked", "runs"))
    program = str(moot.folder / "claude")

    def start(*command):
        started = moot("run", "--detach", "--name", "api", *command)
        eventually(lambda: moot.client().session("api").state == "ended")
        return started.err

    version.write_text("1.0.0")
    assert "1.0.0 is too old" in start("--", program, "--model", "opus", "fix it")
    start()
    first, second = runs.read_text().splitlines()
    assert first.startswith("--settings ")
    assert first == f"{second} fix it"

    version.write_text("99.0.0")
    assert [start("--", program), start("--", program)] == ["", ""]
    assert asked.read_text() == "\n\n"
