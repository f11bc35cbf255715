"""What the hook reports and hands over."""

import os
import signal
import time

import pytest

from tests.support.imports import assert_nothing_heavy_in, profiled_moot
from tests.support.waiting import eventually

NAME = "claude-shop"
EVENTS = {
    "claude": ("UserPromptSubmit", "PostToolBatch", "Stop"),
    "codex": ("UserPromptSubmit", "PostToolUse", "Stop"),
    "gemini": ("BeforeAgent", "AfterTool", "AfterAgent"),
}


@pytest.mark.parametrize("kind", EVENTS)
def test_a_turn_is_reported_and_each_message_is_handed_over_once(agent, operator, kind):
    prompt, tool_done, turn_over = EVENTS[kind]
    name, it = f"{kind}-shop", agent(kind, begun=False)
    opening = it.fire("SessionStart", source="startup") + it.fire(prompt, prompt="Begin.")
    assert opening.count(f"This session is `{name}`") == 1
    assert operator.session(name).state == "working"
    operator.send(name, "first")
    assert "| first" in it.fire(tool_done)
    assert it.fire(tool_done) == ""
    operator.send(name, "second")
    assert "| second" in it.fire(turn_over)
    assert operator.session(name).state == "working"
    assert it.fire(turn_over) == ""
    session = operator.session(name)
    assert (session.state, session.unread) == ("awaiting", 0)


def test_quiet_mail_does_not_continue_a_turn_and_comes_with_the_next_prompt(agent, operator):
    claude = agent()
    operator.send(NAME, "no hurry", quiet=True)
    assert claude.fire("Stop") == ""
    assert "no hurry" in claude.fire("UserPromptSubmit", prompt="Go on.")


def test_a_provider_error_is_reported_with_its_kind(agent, operator):
    agent().fire("StopFailure", error="rate_limit")
    session = operator.session(NAME)
    assert (session.state, session.provider_error) == ("awaiting", "rate-limit")


def test_a_usage_limit_is_reported_with_its_words_and_its_time(agent, operator):
    hour = time.strftime("%H", time.gmtime(time.time() + 5 * 3600))
    report = f"You've hit your session limit · resets {hour}:00 (UTC)"
    agent().fire("StopFailure", error="rate_limit", last_assistant_message=report)
    session = operator.session(NAME)
    assert session.provider_error == "usage-limit"
    assert session.cause.endswith(f"It said: “{report}”")
    assert f"T{hour}:01:00" in session.retry_at or f"T{hour}:00:59" in session.retry_at


def test_a_failure_of_the_task_keeps_its_label_and_is_not_retried(agent, operator):
    agent().fire("StopFailure", error="max_output_tokens")
    session = operator.session(NAME)
    assert (session.provider_error, session.retry_at) == ("token-limit", "")


def test_a_subagent_gets_no_mail_but_its_dialog_counts_until_it_is_answered(agent, operator):
    claude = agent()
    operator.send(NAME, "for the parent")
    claude.fire("PermissionRequest", agent_id="one")
    assert claude.fire("PostToolBatch", agent_id="two") == claude.fire("Stop") == ""
    assert operator.session(NAME).state == "needs-input"
    assert claude.fire("PostToolBatch", agent_id="one") == ""
    assert operator.session(NAME).state == "working"
    assert "for the parent" in claude.fire("PostToolBatch")


def test_only_a_persons_prompt_resets_the_loop_guard(moot, agent):
    moot.configure("[wake]\nmax_hops = 2")
    claude, _peer = agent(), moot.session("peer")
    me, peer = moot.client(NAME), moot.client("peer")
    me.send("peer", "ping")
    peer.ack_page(peer.page().receipt)
    peer.send(NAME, "pong")
    hint = "moot: new message. Read: moot page - Reply: moot msg send peer TEXT"
    assert "pong" in claude.fire("UserPromptSubmit", prompt=hint)
    claude.fire("UserPromptSubmit", prompt=hint)
    assert me.send("peer", "ping").delivery.path == "quiet"
    claude.fire("Stop")
    claude.fire("UserPromptSubmit", prompt="Carry on, you two.")
    assert me.send("peer", "ping").delivery.path != "quiet"


def test_a_hint_without_mail_is_refused_unless_a_second_hook_has_attached_it(agent, operator):
    claude, codex = agent(), agent("codex")
    assert "read already" in codex.fire("UserPromptSubmit", prompt="moot: new mail")
    assert operator.session("codex-shop").state == "awaiting"

    operator.send(NAME, "hello")
    assert "hello" in claude.fire("UserPromptSubmit", prompt="moot: new mail")
    assert claude.fire("UserPromptSubmit", prompt="moot: new mail") == ""
    assert operator.session(NAME).state == "working"


def test_a_hint_from_claude_codes_pager_is_refused_like_a_typed_one(moot, agent):
    claude = agent()
    prompt = (
        "<task-notification>\n<summary>Stop hook feedback</summary>\n</task-notification>\n"
        '<system-reminder>\nStop hook blocking error from command "Stop": moot: new mail\n'
        "</system-reminder>"
    )
    claude.begin(["moot", "hook", "claude"], claude.event("UserPromptSubmit", prompt=prompt))
    assert claude.finish().json["continue"] is False


def test_the_primer_is_short_and_comes_again_after_compaction(moot, agent):
    primer = moot("primer").out
    assert 100 < len(primer.split()) < 400
    assert primer.splitlines()[-1] in agent().fire("SessionStart", source="compact")


def arm(claude, attended="1"):
    command = ["moot", "hook", "claude", "--pager"]
    claude.begin(command, claude.event("Stop"), CLAUDE_CODE_SESSION_ATTENDED=attended)


def test_the_pager_outlasts_a_daemon_crash_and_wakes_with_the_page(moot, agent, operator):
    claude = agent()
    arm(claude)
    eventually(lambda: operator.session(NAME).listening)
    moot.kill_daemon()
    moot("msg", "send", NAME, "wake up")
    woken = claude.finish()
    assert (woken.code, woken.out) == (2, "")
    assert "| wake up" in woken.err
    assert claude.fire("PostToolBatch") == ""


@pytest.mark.parametrize("mishap", ["taken for idle", "daemon killed"])
def test_the_prompts_hook_does_not_repeat_the_page_of_a_wake(moot, agent, operator, mishap):
    claude = agent()
    arm(claude)
    operator.send(NAME, "wake up")
    prompt = f"<task-notification></task-notification>\n{claude.finish().err}"
    if mishap == "taken for idle":  # by another pager, since Claude Code has not yet begun
        moot.client(NAME).call("session.report", {"state": "awaiting"})
    else:
        moot.kill_daemon()

    assert claude.fire("UserPromptSubmit", prompt=prompt) == ""

    assert claude.fire("Stop") == ""
    assert moot.client().session(NAME).unread == 0


def test_the_pager_does_not_hold_up_an_agent_that_nobody_attends(agent):
    claude = agent()
    arm(claude, attended="0")
    assert claude.finish().code == 0


@pytest.mark.parametrize(
    "junk",
    [
        b"",
        b"\xff\x00not JSON",
        b"[1]",
        b'{"hook_event_name": "Stop"}',
        b'{"hook_event_name": "Unknown", "session_id": "a"}',
        b'{"hook_event_name": "SessionStart", "session_id": "../../a"}',
    ],
)
def test_junk_on_stdin_lets_the_agent_go_on(moot, junk):
    assert moot("hook", "claude", input=junk).out == ""
    assert not moot.home.exists()


@pytest.mark.parametrize("args", [["hook"], ["hook", "cursor"], ["hook", "claude", "--what"]])
def test_a_mistyped_hook_does_not_exit_2(moot, args):
    assert "moot hook --help" in moot(*args, code=1).err


def test_a_stopped_daemon_stays_stopped_and_the_agent_goes_on(moot, agent):
    claude = agent()
    moot("daemon", "stop")
    for event in ("SessionStart", *EVENTS["claude"]):
        claude.begin(["moot", "hook", "claude"], claude.event(event))
        result = claude.finish()
        assert (result.code, result.out) == (0, "")
    moot("daemon", "status", code=5)


def test_a_hung_daemon_lets_the_agent_go_on_and_loses_no_mail(moot, agent, operator):
    claude = agent()
    operator.send(NAME, "kept")
    daemon = moot("daemon", "status").json["pid"]
    os.kill(daemon, signal.SIGSTOP)
    assert claude.fire("PostToolBatch") == ""  # no word on stderr: it did not wait for an error
    os.kill(daemon, signal.SIGCONT)
    assert "kept" in eventually(lambda: claude.fire("PostToolBatch"))


def test_mail_that_could_not_be_written_out_stays_unread(agent, operator):
    claude = agent()
    operator.send(NAME, "kept")
    claude.begin(["sh", "-c", "exec moot hook claude 1</dev/null"], claude.event("PostToolBatch"))
    assert claude.finish().code == 0
    assert "kept" in eventually(lambda: claude.fire("PostToolBatch"))


def test_a_hook_with_nothing_to_say_imports_nothing_heavy(agent, tmp_path):
    claude = agent()
    claude.begin([*profiled_moot(tmp_path / "path"), "hook", "claude"], claude.event("Stop"))
    assert_nothing_heavy_in(claude.finish().err, "moot.cli.hooks.reporter")


def test_a_turn_that_ends_with_a_request_unanswered_goes_on_twice(agent, operator, moot):
    codex = agent("codex")
    operator.new_session("asker")
    asker = moot.client("asker")
    id = asker.request("codex-shop", "Ready?").request_id
    assert "| Ready?" in codex.fire("UserPromptSubmit", prompt="Go on.")
    assert ["Reminder" in codex.fire("Stop") for _ in range(3)] == [True, True, False]
    assert asker.wait_requests([id]).outcomes[0].notice.reason == "failed-unreturned"
