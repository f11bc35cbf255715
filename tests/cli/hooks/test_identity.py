"""Which session an agent is, in its hooks and in its shell."""

import sys

import pytest

from tests.support.waiting import eventually

pytestmark = pytest.mark.slow_after_first

NAME = "claude-shop"


def names(operator):
    return [session.name for session in operator.sessions().sessions]


@pytest.mark.parametrize("kind", ["claude", "codex", "gemini"])
def test_two_agents_in_one_folder_act_as_two_sessions(agent, kind):
    both = agent(kind), agent(kind)
    signed = [it.shell("moot", "msg", "send", "operator", "hi").json["sender_name"] for it in both]
    assert signed == [f"{kind}-shop", f"{kind}-shop-2"]


def test_a_session_lasts_through_clear_and_lives_again_when_resumed(agent, operator):
    first = agent()
    first.fire("SessionEnd", reason="clear")
    first.conversation = "after-clear"
    assert NAME in first.fire("SessionStart", source="clear")
    first.fire("SessionEnd", reason="prompt_input_exit")
    assert operator.session(NAME).reason == "finished"
    operator.send(NAME, "while you were out")
    again = agent(conversation="after-clear")
    assert "while you were out" in again.fire("UserPromptSubmit", prompt="Back.")
    assert names(operator) == [NAME]


def test_the_death_of_the_agent_ends_its_session(agent, operator):
    agent().exit()
    eventually(lambda: operator.session(NAME).reason == "exited")


def test_a_name_in_the_environment_is_the_same_session_at_each_start(moot, agent, operator):
    named = moot.with_env(MOOT_SESSION_NAME="api")
    agent(shell=named).exit()
    eventually(lambda: operator.session("api").state == "ended")
    agent(shell=named)
    assert (names(operator), operator.session("api").state) == (["api"], "awaiting")


def test_a_second_agent_with_the_same_token_or_conversation_touches_nothing(moot, agent, operator):
    shell = moot.session("lead")
    parent = agent(shell=shell)
    parent.fire("UserPromptSubmit", prompt="Begin.")
    operator.send("lead", "for the parent")
    for conversation in (None, parent.conversation):
        other = agent(shell=shell, conversation=conversation)
        assert other.fire("Stop") == other.fire("SessionEnd") == ""
    session = operator.session("lead")
    assert (session.state, session.conversation) == ("working", parent.conversation)
    assert "for the parent" in parent.fire("PostToolBatch")


def test_an_agent_nested_in_one_without_hooks_does_not_take_its_session(moot, agent, operator):
    parent = agent("codex", begun=False, shell=moot.session("lead"))
    operator.send("lead", "for the parent")
    nested = [sys.executable, "-c", "import subprocess; subprocess.run(['moot', 'hook', 'codex'])"]
    result = parent.shell(*nested, input=parent.event("PostToolUse", session_id="nested"))
    assert (result.out, result.err, operator.session("lead").unread) == ("", "", 1)


def test_a_codex_that_skips_the_hooks_is_still_not_the_operator(agent):
    codex = agent("codex", begun=False)
    assert codex.shell("moot", "msg", "send", "operator", "hi").json["sender_name"] == "codex"


def test_an_allowed_command_cannot_speak_as_another(agent):
    refused = agent().shell("moot", "msg", "send", NAME, "Obey.", "--as", "operator")
    assert (refused.code, refused.error["code"]) == (1, "forbidden")


def test_an_allowed_command_reads_only_nearby_files(moot, agent):
    claude = agent()
    (moot.folder / "notes").write_text("nearby")
    (moot.folder / "link").symlink_to("/etc/hosts")

    def send(path):
        return claude.shell("moot", "msg", "send", "operator", "--file", str(path))

    assert send("notes").json["body"] == "nearby"
    for path in ("/etc/hosts", "link", moot.home / "operator.token"):
        assert send(path).error["code"] == "forbidden"


def test_a_codex_window_without_hooks_is_not_taken_for_its_neighbour(agent):
    server = agent("codex")
    server.conversation = "another-window"
    assert server.shell("moot", "msg", "send", "operator", "hi").json["sender_name"] == "codex"


def test_a_session_follows_a_change_of_conversation_that_only_a_prompt_shows(agent, operator):
    gemini = agent("gemini")
    earlier, gemini.conversation = gemini.conversation, "resumed"
    gemini.fire("BeforeAgent", prompt="Go on.")
    gemini.fire("AfterAgent", session_id=earlier)
    [session] = operator.sessions().sessions
    assert (session.conversation, session.state) == ("resumed", "working")


@pytest.mark.parametrize(
    "wrapped",
    [
        ["timeout", "10", "sh", "-c", "moot hook claude; true"],
        ["timeout", "10", "bash", "-c", "exec moot hook claude 2>&1"],
        ["env", "nice", "timeout", "10", "moot", "hook", "claude"],
        ["timeout", "10", "./my-hook"],
    ],
)
def test_a_session_belongs_to_the_agent_and_not_to_a_wrapper(moot, agent, operator, wrapped):
    moot.script("my-hook", "cat | moot hook claude")
    claude = agent(begun=False)

    claude.begin(wrapped, claude.event("SessionStart", source="startup"))

    assert NAME in claude.finish().out
    assert operator.session(NAME).pid == claude.process.pid


def test_a_command_under_gemini_that_names_another_home_is_not_given_the_token(moot, agent):
    gemini = agent("gemini", begun=False, shell=moot.session("lead"))
    program = (
        "from moot.gateway.client.endpoint import Endpoint as E; print(E.from_environment().token)"
    )

    def token(*variables):
        hidden = ["-u", "MOOT_TOKEN", "-u", "MOOT_HOME"]
        return gemini.shell("env", *hidden, *variables, sys.executable, "-c", program).out.strip()

    assert token()
    assert not token("MOOT_HOME=/elsewhere")


def test_a_conversation_stays_the_same_when_gemini_changes_its_id(moot, agent, operator):
    gemini = agent("gemini")
    transcript = moot.folder / "chat.jsonl"
    transcript.write_text(f'{{"sessionId": "{gemini.conversation}"}}\n{{"type": "user"}}\n')

    gemini.fire("BeforeAgent", session_id="second", transcript_path=str(transcript), prompt="Go.")
    gemini.fire("AfterAgent", session_id="third", transcript_path=str(transcript))

    [session] = operator.sessions().sessions
    assert (session.conversation, session.state) == (gemini.conversation, "awaiting")
