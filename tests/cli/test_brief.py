"""`--brief`, and the long body that is not echoed to the model which wrote it."""

import re

import pytest

from moot.cli.output.printer import Budget
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow_after_first


def test_a_send_is_one_line_wherever_the_flag_stands_and_json_goes_before_it(moot):
    moot.session("api")
    line = "Sent. api will see it at its next read.\n"
    assert moot("msg", "send", "api", "a\nb", "--brief").out == line
    assert moot("--brief", "msg", "send", "api", "a\nb").out == line
    assert moot("msg", "send", "api", "--brief", "--json", "a").json["body"] == "a"
    assert moot("msg", "send", "api", "--", "--brief").json["body"] == "--brief"
    assert moot("msg", "send", "nobody", "a", "--brief", code=1).err.startswith("moot: ")


def test_the_list_of_sessions_counts_the_ended_ones(moot):
    operator = moot.client()
    for name in ("api", "web", "old", "older"):
        operator.new_session(name)
    operator.kill("old")
    operator.kill("older")
    moot.client("api").request("web", "Ready?")
    assert moot("session", "list", "--brief").out.splitlines() == [
        "api: awaiting, waits on web",
        "web: awaiting",
        "Left out: 2 ended sessions.",
    ]


def test_a_command_with_no_brief_form_of_its_own_is_cut_and_says_by_how_much(moot):
    operator = moot.client()
    for number in range(40):
        operator.pub(f"{number:0400}", "x")
    whole, brief = moot.text("msg", "topics").out, moot("msg", "topics", "--brief").out
    *kept, last = brief.splitlines(keepends=True)
    assert len(brief) <= 8000
    assert kept == whole.splitlines(keepends=True)[: len(kept)]
    rest = len(whole) - len("".join(kept))
    assert last.startswith(f"Left out: {rest:,} more characters in {41 - len(kept)} lines.")


@pytest.mark.parametrize("room", [0, 1, 2, 5])
def test_nothing_follows_a_cut(room):
    budget = Budget()
    budget.room = room
    assert len(budget.take("a long line\n")) <= room
    assert (budget.take("\n"), budget.is_exceeded) == ("", True)


def test_repeated_reads_show_each_message_once_and_mark_no_other(moot):
    api, operator = moot.session("api"), moot.client()
    for number in range(5):
        operator.send("api", f"note-{number} " + "x" * 3000)
    reads = [api("msg", "inbox", "--ack", "--brief") for _ in range(3)]
    assert [re.findall(r"note-(\d)", read.out) for read in reads] == [["0", "1"], ["2", "3"], ["4"]]
    assert reads[0].err.startswith("3 more messages did not fit")
    assert max(len(read.out + read.err) for read in reads) <= 8000
    assert operator.session("api").unread == 0


def test_following_ends_when_the_budget_is_spent(moot):
    api, operator = moot.session("api"), moot.client()
    operator.send("api", "x" * 5000)
    follower = api.spawn("msg", "inbox", "--follow", "--ack", "--brief")
    eventually(lambda: operator.session("api").unread == 0)
    operator.send("api", "y" * 5000)
    assert follower.finish().err.startswith("1 more message did not fit")
    assert operator.session("api").unread == 1


def test_an_answer_that_was_cut_stays_unread_and_can_be_had_whole(moot):
    api, _ = moot.session("api"), moot.session("web")
    id = moot.client("api").request("web", "The log?").request_id
    moot.client("web").respond(id, "x" * 20_000)
    cut = api("msg", "request", "--wait", id, "--brief")
    assert len(cut.out + cut.err) <= 8000
    assert moot.client().session("api").unread == 1
    assert api(*cut.err.partition(": moot ")[2].split()).json["answer"] == "x" * 20_000


def test_a_full_page_is_never_cut(moot):
    api, operator = moot.session("api"), moot.client()
    operator.send("api", "x" * 20_000)
    assert api("page", "--no-advance").out == api("page", "--brief").out
    assert operator.session("api").unread == 0


def test_a_log_keeps_its_end(moot):
    moot("request", "Count", "--name", "w", "--", "sh", "-c", "seq 9000; moot session return ok")
    log = moot("session", "logs", "w", "--brief")
    assert ("\n9000\n" in log.out, len(log.out + log.err) <= 8000) == (True, True)
    assert log.err.startswith("Left out: ")


def test_only_a_model_is_spared_its_own_long_body(moot):
    script = moot.session("api")
    del script.env["MOOT_AGENT_MODE"]
    model, body = script.with_env(CODEX_THREAD_ID="c0ffee"), "x" * 1001

    def echo(shell, *args):
        sent = shell("msg", "send", "operator", *args).json
        return len(sent["body"]), sent.get("body_cut")

    assert echo(model, body) == (200, True)
    assert echo(model, body[1:]) == (1000, None)
    assert echo(model, body, "--json") == (1001, None)
    assert echo(model.with_env(MOOT_AGENT_MODE="1"), body) == (1001, None)
    assert echo(script, body) == (1001, None)
    assert moot("msg", "inbox").bodies[0] == body
