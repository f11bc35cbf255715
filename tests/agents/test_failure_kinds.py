"""Each kind of failure with each real agent, and what the person is told of it."""

import json
import re
import time
from datetime import datetime

import pytest

from moot.actors.adapters import full_adapter
from tests.support.repositories import git
from tests.support.shell import SCRIPTS
from tests.support.waiting import TIMEOUT, eventually

from .coders import CHECK, Coders, commit_a_python_project
from .install import ACP_BIN, BIN
from .model import decide, fail, find_the_prompt_too_long, reach_the_usage_limit, run

SUBSCRIPTION = {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "a-dummy-login"}
# Each queue is named after its kind of failure. OpenCode deals with most of them itself.
WORDS = {
    "claude": {
        "provider": "API Error: 500 The mock says no",
        "limit": "You've hit your weekly limit · resets",
        "account": "Failed to authenticate",
        "task": "Prompt is too long",
        "workers": "unknown option '--nope'",
    },
    "codex": {
        "provider": "high demand",
        "limit": "hit your usage limit",
        "account": "Incorrect API key provided",
        "task": "ran out of room in the model's context window",
        "workers": "No such file or directory",
    },
    "gemini": {
        "provider": "The mock says no",
        "limit": "Your quota will reset after",
        "account": "The mock says no",
        "task": "The input token count (1200000) exceeds",
        "workers": "No such file or directory",
    },
    "opencode": {"account": "Incorrect API key provided"},
}
NEEDS = {
    "limit": "usage-limit",
    "account": "account-error",
    "task": "failed-task",
    "workers": "agent-broken",
}


def create_queue(moot, agent, kind):
    if kind == "workers" and agent == "claude":
        agent = "misspelt"
    elif kind == "workers":  # The other two need Node.
        moot = moot.with_env(PATH=f"{BIN}:{ACP_BIN}:{SCRIPTS}")
    moot("queue", "create", kind, "--agent", agent, "--no-worktree", "--attempts", "1")
    moot("queue", "add", kind, f"Meet {kind}")


def shown_with_words(moot, queue):
    operator = moot.client()

    def shown():
        view = operator.queue(queue)
        has_failed = view.queue.suspensions or view.queue.failed
        text = moot.text("queue", "show", queue, code=None).out if has_failed else ""
        return "It said" in text and text

    return eventually(shown)


def assert_it_tells(text, words, command):
    text = " ".join(text.split())
    assert re.search(f"It said: “[^”]*{re.escape(words)}.*{command}", text), text


@pytest.mark.parametrize("agent", WORDS)
def test_each_kind_is_told_in_the_agents_words_with_the_next_command(moot, model, agent):
    resets_at, words = time.time() + 3 * 86400, WORDS[agent]
    steps = {"provider": fail(500), "limit": reach_the_usage_limit(resets_at)}
    steps |= {"account": fail(401), "task": find_the_prompt_too_long()}
    model.otherwise = decide(lambda request: steps[re.search(r"\| Meet (\w+)", request.text)[1]])
    moot.env |= SUBSCRIPTION | {"TZ": "Asia/Tokyo"}
    alerts = moot.folder.parent / "alerts"
    alerts.touch()
    moot.configure(
        f"""alerts = {{ command = ["sh", "-c", "cat >> {alerts}"], delay = "3s" }}
        agents.misspelt.command = {json.dumps([*full_adapter("claude").command, "--nope"])}"""
    )
    operator = moot.client()
    for kind in words:
        create_queue(moot, agent, kind)

    def alerted():
        sent = map(json.loads, alerts.read_text().split("\n")[:-1])
        entries = [e for each in sent if each["needs_you"] for e in each["body"].split("\n\n")]
        found = {kind: e for kind in words for e in entries if re.search(commands[kind], e)}
        return found.keys() >= words.keys() - {"provider"} and found

    def states_in(queue):
        return [(task.state, task.attempts) for task in operator.queue(queue).tasks]

    commands = {kind: f"moot queue resume {kind}" for kind in words}
    commands["task"] = "moot queue retry "
    for kind in words:
        assert_it_tells(shown_with_words(moot, kind), words[kind], commands[kind])
        if kind in ("provider", "workers"):  # These would be tried again every few seconds.
            operator.pause_queue(kind)
    alert = eventually(alerted, timeout=3 * TIMEOUT)

    status = re.split(r"\n  (?=\S)", moot.text("status", code=None).out)
    for kind in words:
        expected = [("failed", 1) if kind == "task" else ("waiting", 0)]
        eventually(lambda: states_in(kind) == expected)  # noqa: B023
        if kind in NEEDS:  # A failure of the provider needs a person only if it lasts.
            [entry] = [each for each in status if each.startswith(NEEDS[kind])]
            assert_it_tells(entry, words[kind], commands[kind])
        if kind == "workers":  # What a broken program prints is no report, so it stays here.
            assert words[kind] not in alert[kind]
        elif kind in NEEDS:
            assert_it_tells(alert[kind], words[kind], commands[kind])
    assert operator.queue("account").queue.paused
    if "limit" in words:
        [suspension] = operator.queue("limit").queue.suspensions
        assert -5 < datetime.fromisoformat(suspension.retry_at).timestamp() - resets_at < 65


def test_codex_finishes_the_task_in_which_claude_reached_its_usage_limit(moot, model):
    def script(coder):
        if coder.request.dialect.agent == "claude":
            yield from coder.write("first.py", "VALUE = 'by Claude'\n")
            while True:
                yield reach_the_usage_limit(time.time() + 86400)
        yield run("cat first.py")
        yield from coder.write("second.py", "VALUE = 'by Codex'\n")
        yield from coder.answer("Added both")

    moot.env |= SUBSCRIPTION
    commit_a_python_project(moot.folder)
    coders = Coders(moot, model, {"one": script})
    moot("queue", "create", "night", "--agent", "claude,codex", "--check", CHECK, "--attempts", "1")
    moot("queue", "add", "night", "Task one")
    operator = moot.client()
    assert operator.wait_queue("night", timeout=3 * TIMEOUT).status == "settled"

    [task], (claude, codex) = operator.queue("night").tasks, coders.by_task["one"]
    assert (task.state, task.attempts, task.answer) == ("done", 1, "Added both")
    assert codex.folder == claude.folder
    briefing = model.texts("codex")[0]
    assert "first.py" in briefing
    assert "usage limit" in briefing
    assert "VALUE = 'by Claude'" in codex.seen
    changed = git(moot.folder, "show", "--name-only", "--format=", "moot/night")
    assert changed.split() == ["first.py", "second.py"]
    assert_it_tells(moot.text("queue", "show", "night").out, "weekly limit", "moot queue resume")
