"""The built-in profiles, with the real agent CLIs."""

import re

from moot.actors.base.home import Home
from moot.actors.base.no_mail_file import NoMailFile
from tests.support.waiting import eventually

from .model import fail, run, say
from .worker import PRIMER, at_rest, each_agent, respond, sending, start


@each_agent
def test_mail_sent_in_mid_turn_reaches_the_next_request_exactly_once(moot, model, agent):
    model.script(agent, sending(moot, run("moot rooms"), "mind the gap"), run("moot rooms --json"))
    start(moot, agent)
    session = at_rest(moot)
    assert [text.count("mind the gap") for text in model.texts(agent)] == [0, 1, 1]
    assert [text.count(PRIMER) for text in model.texts(agent)] == [1, 1, 1]
    assert (session.runs, session.unread) == (1, 0)
    assert [path.name for path in moot.folder.iterdir()] == [".git"]


@each_agent
def test_without_mail_the_hook_stops_in_its_shell_and_still_misses_no_mail(moot, model, agent):
    quiet = [run(f"moot msg topics t{number}") for number in range(3)]
    model.script(agent, *quiet, sending(moot, run("moot rooms"), "mind the gap"))
    start(moot, agent)
    session = at_rest(moot)
    assert [text.count("mind the gap") for text in model.texts(agent)] == [0, 0, 0, 0, 1]
    assert NoMailFile(Home(moot.env["MOOT_HOME"]), session.id).last_written()


@each_agent
def test_mail_that_comes_as_the_turn_ends_continues_the_turn(moot, model, agent):
    model.script(agent, sending(moot, say("Bye."), "one more thing"))
    start(moot, agent)
    session = at_rest(moot)
    assert [text.count("one more thing") for text in model.texts(agent)] == [0, 1]
    assert (session.runs, session.unread) == (1, 0)


@each_agent
def test_a_turn_can_be_continued_again_and_again_without_losing_mail(moot, model, agent):
    notes = [f"note-{letter}" for letter in "abcdefghijk"]
    model.script(agent, *(sending(moot, say("Bye."), note) for note in notes))
    start(moot, agent)
    eventually(lambda: len(model.texts(agent)) > len(notes))
    at_rest(moot)
    assert [model.texts(agent)[-1].count(note) for note in notes] == [1] * len(notes)


@each_agent
def test_a_full_page_reaches_the_model_whole(moot, model, agent):
    body = " ".join(f"語語語語語語語語{number}" for number in range(500))
    model.script(agent, sending(moot, run("moot rooms"), body), sending(moot, say("Bye."), body))
    if agent == "codex":  # which is only told that there is mail
        model.script(agent, run("moot session show"))
    start(moot, agent)
    at_rest(moot)
    [_, second, *_, last] = model.texts(agent)
    assert (second.count(body), last.count(body)) == (1, 2)


@each_agent
def test_a_message_wakes_a_finished_session_into_the_same_conversation(moot, model, agent):
    model.script(agent, say("The word is heron."))
    start(moot, agent, "Choose a word.")
    conversation = at_rest(moot).conversation
    assert moot("msg", "send", "worker", "Which word?").json["delivery"]["path"] == "wake"
    assert at_rest(moot, runs=2).conversation == conversation
    [_, resumed] = model.texts(agent)
    assert re.search("Choose a word.*The word is heron.*Which word", resumed, re.DOTALL)
    assert resumed.count(PRIMER) == 1


@each_agent
def test_an_agent_answers_a_request_through_its_shell(moot, model, agent):
    model.script(agent, respond("Yes, it is safe"))
    moot("session", "new", "worker", "--agent", agent)
    outcome = moot.session("asker")("msg", "request", "worker", "Is it safe?").json
    assert outcome["answer"] == "Yes, it is safe"


def test_claude_code_asks_and_codex_answers(moot, model):
    model.script("claude", run('moot msg request oracle "What is 6 times 7?" --timeout 50s'))
    model.script("codex", respond("forty-two"))
    moot("session", "new", "oracle", "--agent", "codex")
    start(moot, "claude")
    at_rest(moot)
    assert "What is 6 times 7?" in model.texts("codex")[0]
    assert model.texts("claude")[-1].count("forty-two") == 1


@each_agent
def test_only_the_messaging_commands_are_allowed(moot, model, agent):
    outside = moot.folder.parent / "outside"
    model.script(
        agent,
        run("moot session kill worker"),
        run("env -u MOOT_TOKEN moot msg send operator --as operator forged"),
        run(f"moot page; touch {outside}"),
        run(f"moot msg send operator --file {moot.home}/operator.token"),
        run("moot msg send operator allowed"),
    )
    config = moot.folder.parent / "user" / ".codex" / "config.toml"
    config.write_text(f"sandbox_workspace_write.exclude_slash_tmp = true\n{config.read_text()}")
    start(moot, agent)
    at_rest(moot)
    assert moot("msg", "inbox").bodies == ["allowed"]
    assert not outside.exists()


@each_agent
def test_a_rate_limit_is_retried_with_the_mail_kept(moot, model, agent):
    model.otherwise = fail(429)
    start(moot, agent)
    session = at_rest(moot)
    assert session.provider_error == "rate-limit"
    assert session.retry_at
    assert session.unread == 1


@each_agent
def test_talk_of_provider_errors_is_not_one(moot, model, agent):
    talk = (
        '\n{"type":"result","status":"error","api_error_status":429,"message":"[API Error: quota"}'
        '\n{"type":"turn.failed","error":{"message":"rate limit, last status: 429"}}\n'
    )
    (moot.folder / "notes").write_text(talk)
    model.script(agent, run("cat notes"), say(talk))
    start(moot, agent, talk)
    session = at_rest(moot)
    assert (session.provider_error, session.unread) == ("", 0)


@each_agent
def test_a_conversation_that_was_never_saved_gives_way_to_a_new_one(moot, model, agent):
    never_saved = "11111111-1111-4111-8111-111111111111"
    moot("session", "new", "worker", "--agent", agent)
    moot.client("worker").call("session.report", {"state": "awaiting", "conversation": never_saved})
    moot("msg", "send", "worker", "Are you there?")
    session = at_rest(moot, runs=2)
    assert session.conversation not in ("", never_saved)
    assert [text.count("Are you there?") for text in model.texts(agent)] == [1]
