"""What a headless command is handed, when it has taken that in, and whose fault its failure is."""

import json
import os

import pytest

from moot.actors.config.profiles import agent_cli_of
from tests.support.waiting import eventually

from .runs import lines_of, reaches
from .test_failure_kinds import OPENING

pytestmark = pytest.mark.slow_after_first


def test_interrupts_lose_nothing_that_a_command_had_not_yet_read(moot):
    reader = moot.script("reader", "echo >> starts; [ -e ready ] || exec sleep 600; cat >> prompts")
    moot("session", "new", "worker", "--", reader)
    for starts, note in enumerate(("note-a", "note-b"), 1):
        moot("interrupt", "worker", note)
        eventually(lambda starts=starts: len(lines_of(moot, "starts")) == starts)
    (moot.folder / "ready").touch()
    moot("interrupt", "worker", "note-c")

    reaches(moot, "worker", "awaiting", unread=0)
    notes = [line for line in lines_of(moot, "prompts") if "note-" in line]
    assert notes == ["  | note-a", "  | note-b", "  | note-c"]


@pytest.mark.parametrize(("reading", "unread"), [("cat", 0), ("read first_line", 1), (":", 1)])
def test_a_stopped_command_has_read_its_mail_if_it_read_to_the_end(moot, reading, unread):
    reader = moot.script("reader", f"{reading}; echo > done; exec sleep 600")
    moot("session", "new", "worker", "--prompt", "Hello.", "--", reader)
    eventually(lambda: lines_of(moot, "done"))

    moot("session", "stop", "worker")

    assert reaches(moot, "worker", "awaiting").unread == unread


def test_a_plain_command_gets_the_bare_page_whatever_it_holds(moot):
    copier = moot.script("copier", 'cat > stdin; cp "$MOOT_PROMPT_FILE" file; echo "$@" > words')
    moot("session", "new", "worker", "--prompt", "@a $b", "--", copier, "codex", "gemini")
    reaches(moot, "worker", "awaiting", unread=0)

    assert lines_of(moot, "stdin") == lines_of(moot, "file")
    assert "  | @a $b" in lines_of(moot, "stdin")
    assert lines_of(moot, "words") == ["codex gemini"]


@pytest.mark.parametrize(
    ("command", "agent"),
    [
        (["/My Tools/claude", "-p"], "claude"),
        (["env", "A=1", "timeout", "5m", "codex", "exec"], "codex"),
        (["npx", "-y", "@google/gemini-cli@latest"], "gemini"),
        (["bash", "-lc", "cd x && exec ~/bin/gemini"], "gemini"),
        (["./wrapper", "{hooks:codex}"], "codex"),
        (["llm", "--model", "gemini"], ""),
        (["sh", "-c", "moot msg send codex hello"], ""),
        (["/home/claude/lint"], ""),
        (["claude-notes"], ""),
    ],
)
def test_an_agent_cli_is_known_only_where_it_is_the_program(command, agent):
    assert agent_cli_of(command) == agent


FAILURES = {
    "claude": {"type": "result", "api_error_status": 429},
    "codex": {"type": "turn.failed", "error": {"message": "status 429"}},
    "gemini": {"type": "result", "status": "error", "error": {"message": "[API Error: quota]"}},
}


@pytest.mark.parametrize("agent", FAILURES)
@pytest.mark.parametrize("place", ["its account", "stderr", "a tool's input"])
def test_only_the_agents_own_account_tells_of_a_provider_error(moot, agent, place):
    event = FAILURES[agent]
    if place == "a tool's input":
        event = {"type": "result", "status": "success", "permission_denials": [{"input": event}]}
    line = json.dumps(event, separators=(",", ":"))
    opening = json.dumps(OPENING[agent])
    moot.script(
        agent, f"echo '{opening}'; echo '{line}' {'>&2' if place == 'stderr' else ''}; exit 1"
    )
    moot.env["PATH"] = f"{moot.folder}{os.pathsep}{moot.env['PATH']}"

    moot("session", "new", "worker", "--agent", agent, "--prompt", "Go.")

    if place == "its account":
        reaches(moot, "worker", "awaiting", provider_error="rate-limit")
    else:
        reaches(moot, "worker", "ended", provider_error="")


def test_a_commands_last_words_are_its_error_without_its_secrets(moot):
    script = moot.script("s", 'echo "fatal: $API_KEY is refused" >&2; seq 20; exit 3')
    moot("session", "new", "w", "--env", "API_KEY=correct-horse", "--prompt", "Go.", "--", script)
    assert reaches(moot, "w", "ended").cause.endswith("It said: “fatal: [hidden] is refused 20”")
