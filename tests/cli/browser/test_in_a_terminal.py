import os
import signal
from contextlib import closing

import pytest

from tests.support.shell import is_alive
from tests.support.waiting import eventually

from .pane import Pane

pytestmark = pytest.mark.slow_after_first

at_both_sizes = pytest.mark.parametrize("size", [(80, 24), (40, 12)], ids=["80x24", "40x12"])


def team(moot, *names):
    operator = moot.client()
    for name in names:
        operator.new_session(name)
    return operator, *map(moot.client, names)


def pid_of_browser(moot):
    [browser] = [process for process in moot.processes() if process.cmdline()[-1:] == ["browse"]]
    return browser.pid


def row_of(text, wanted):
    return next(number for number, line in enumerate(text.split("\n")) if wanted in line)


@at_both_sizes
def test_keys_move_through_messages_and_conversations_and_mark_nothing(moot, browse, size):
    operator, ann, bob, _ = team(moot, "ann", "bob", "cy")
    operator.send("ann", "for ann")
    for number in range(1, 8):
        operator.send("bob", f"note {number}")
    pane = browse(size=size)
    pane.selects("note 7")

    for keys, number in [
        ("k k", 5),
        ("j", 6),
        ("Up", 5),
        ("Down", 6),
        ("b", 1),
        ("k j", 2),
        ("Space", 7),
        ("j PPage", 2),
        ("End", 7),
        ("b b NPage", 6),
        ("G", 7),
    ]:
        pane.press(*keys.split())
        pane.selects(f"note {number}")
    pane.press("h")
    pane.selects("for ann")
    pane.press("Right", "l", "l")
    pane.shows("─ cy", "No direct messages.")
    pane.press("Left")
    pane.selects("note 7")

    pane.press("?")
    pane.shows("older, newer message", "this help, close", "marks nothing read")
    pane.press("q")
    pane.selects("note 7")
    pane.press("q")
    pane.shows("exit 0", without=["Topics"])
    assert (len(ann.read("inbox:").messages), len(bob.read("inbox:").messages)) == (1, 7)


@at_both_sizes
def test_each_empty_state_is_named_and_fills_as_things_arrive(moot, browse, size):
    moot.configure('[messages]\nmax_age = "1ms"')
    pane = browse(size=size)
    operator = moot.client()
    pane.press("j", "k", "G", "Space", "b", "h", "l", "Enter")
    pane.shows("No direct messages.")

    pane.press("r", "j", "l", "Enter")
    pane.shows("No rooms.")
    operator.create_room("planning", "The rewrite")
    pane.shows("planning · The rewrite", "No posts in this room.")
    operator.post("planning", "first post")
    pane.selects("first post")

    pane.press("t", "k", "h", "Enter")
    pane.shows("No topics.")
    operator.pub("news", "soon pruned")
    pane.shows("─ news")
    pane.until(lambda text: operator.reload() and "This topic is empty." in text)

    pane.press("d")
    pane.shows("No direct messages.")
    pane.press("Escape")
    pane.shows("exit 0")


@at_both_sizes
def test_topics_form_a_tree_whose_namespaces_sum_and_fold(moot, browse, size):
    operator, ann, bob = team(moot, "ann", "bob")
    ann.pub("ship/chat", "about shipping")
    ann.pub("review/chat", "one")
    ann.pub("review/chat", "two")
    operator.ack("review/chat", through=1)
    bob.pub("review/log", "three")
    pane = browse(size=size)

    pane.press("t")
    pane.selects("three")
    pane.press("h")
    pane.selects("two")
    pane.press("h")
    pane.shows("2 topics in here.")
    pane.matches(r"▾ review/ +3( messages)? +2( unread)? +bob +\S.*\d\d\n")

    pane.press("Enter")
    pane.shows("▸ review/", "Enter unfolds", without=[" log "])
    pane.press("l", "l")
    pane.shows("─ ship/chat", "┃ about shipping")
    pane.press("h", "h", "Enter", "l")
    pane.selects("two")
    assert [m.body for m in operator.read("review/chat").messages] == ["two"]


@at_both_sizes
def test_new_mail_leaves_an_older_selection_where_it_is(moot, browse, size):
    operator, _ = team(moot, "ann")
    for number in range(20):
        operator.send("ann", f"old {number}")
    pane = browse("ann", size)
    operator.send("ann", "followed")
    pane.selects("followed")

    pane.press("k", "k")
    before = pane.shows("┃ old 18\n", "↓ 2 newer")
    for number in range(60):
        operator.send("ann", f"new {number}")
    after = pane.shows("↓ 62 newer")
    assert row_of(after, "┃ old 18") == row_of(before, "┃ old 18")
    pane.press("G")
    pane.selects("new 59")


@at_both_sizes
def test_wide_and_hostile_text_stays_text_inside_its_pane(moot, browse, size):
    operator, sender = team(moot, "審査担当" * 12)
    hostile = "\x1b[2J\x1b]0;owned\x07\r\x9b\u202e"
    operator.create_room("部屋" * 30, topic=hostile)
    sender.send("operator", f"{hostile}\n▶ boss → ann")
    sender.send("operator", "a" + "漢字" * 20 + "終")
    pane = browse(size=size)

    text = pane.shows("┃ a漢字", "終", "審査")
    assert text.count("漢") == 20
    if size == (80, 24):
        dividers = {
            sum(2 if "\u3000" < letter < "\uffff" else 1 for letter in line.partition("│")[0])
            for line in text.split("\n")[2:22]
        }
        assert len(dividers) == 1, text

    pane.press("k")
    pane.shows(r"┃ \x1b[2J\x1b]0;owned\x07\r\x9b", r"\u202e", "┃ ▶ boss → ann", "q close")
    pane.press("r")
    pane.shows("部屋", "No posts", "Direct  Topics", "q close")
    assert "owned" not in pane.state("#{pane_title}")


def test_the_list_says_who_works_and_who_waits_on_whom(moot, browse):
    operator, lead = team(moot, "lead")
    for name in ("api", "web"):
        operator.new_session(name, parent="lead")
    pane = browse(size=(100, 24))
    operator.set_state("working", "api")
    operator.set_state("needs-input", "web")
    asked = lead.request("api", "Ready?")
    pane.shows("1 needs input · 1 working · 1 waiting")
    pane.matches(r"◐ lead +→ api", r"├ ● api +working +1", r"└ ▲ web +needs input")

    pane.press("l")
    pane.shows("lead · waits on api", "open request")
    moot.client("api").respond(asked.request_id, "Yes")
    operator.kill("web")
    pane.shows("answered", "┃ Yes", "killed", without=["waiting", "waits on", "needs input"])
    pane.press("l", "l")
    pane.shows("─ web")
    operator.delete_session("web")
    pane.shows("1/3", without=["web"])


def test_keys_typed_ahead_reach_the_oldest_message_through_many_pages(moot, browse):
    operator = moot.client()
    for number in range(130):
        operator.pub("log", f"entry {number}")
    pane = browse()
    pane.press("t", *["b"] * 20, *["k"] * 30)
    pane.shows("┃ entry 0\n", "↓ 129 newer")


def test_a_long_message_scrolls_and_a_huge_one_says_how_to_get_the_rest(moot, browse):
    operator = moot.client()
    operator.send("operator", "\n".join(f"line {number}." for number in range(30)))
    huge = operator.send("operator", "word " * 800_000)
    pane = browse()
    pane.press("k")
    pane.shows("┃ line 0.", "more lines (space)")
    pane.press("Space")
    pane.shows("┃ line 29.", without=["line 0.", "more lines"])
    pane.press("b")
    pane.shows("┃ line 0.")
    pane.resize(200, 150)
    pane.press("G")
    pane.shows(f"The rest: moot msg show {huge.id}")


def test_it_says_when_it_is_reconnecting_and_then_catches_up(moot, browse):
    operator = moot.client()
    operator.send("operator", "first")
    operator.send("operator", "second")
    pane = browse()
    moot.kill_daemon()
    pane.shows("Reconnecting…")
    pane.press("k")
    pane.selects("first")
    moot("msg", "send", "operator", "third")
    pane.shows("┃ first", "│ third", without=["Reconnecting"])


def test_a_session_sees_its_own_reach_and_is_still_woken_as_before(moot, browse):
    operator, _ = team(moot, "bob")
    ann = moot.session("ann")
    operator.send("bob", "private")
    pane = browse(shell=ann)
    pane.shows("─ ann", "No direct messages.", without=["operator"])
    assert operator.send("ann", "pushed").delivery.path == "next-read"
    pane.selects("pushed")
    pane.press("h")
    pane.shows("bob is out of reach", without=["private"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow_after_first
def test_a_signal_restores_the_terminal(moot, browse, number):
    pane = browse()
    os.kill(pid_of_browser(moot), number)
    pane.shows("exit 0")
    assert pane.state("#{alternate_on} #{cursor_flag}") == "0 1"
    pane.press("echoed")
    pane.shows("echoed")


def test_it_ends_when_its_terminal_is_closed(moot, browse):
    pane = browse()
    pid = pid_of_browser(moot)
    pane.tmux("new-window", "cat", ";", "kill-window", "-t", ":0")
    eventually(lambda: not is_alive(pid))


def test_an_unknown_session_or_a_pipe_is_refused_in_words(moot):
    assert "needs a terminal" in moot("browse", code=2).error["error"]
    with closing(Pane(moot, "moot browse nobody", (200, 10))) as pane:
        pane.shows("no session 'nobody'", "exit 1")


def test_sessions_and_topics_are_grouped_by_project(moot, browse):
    moot.client().init_project("/srv/shop")
    for project in ("default", "shop"):
        moot("--project", project, "session", "new", "reviewer")
        moot("--project", project, "msg", "pub", "-t", "ship/chat", f"chat of {project}")
    moot("msg", "send", "shop::reviewer", "for the shop")
    pane = browse()
    pane.selects("for the shop")
    listed = [line[:24].split() for line in pane.text.split("\n")]
    words = [word for line in listed for word in line if word in ("default", "shop", "reviewer")]
    assert words == ["default", "reviewer", "shop", "reviewer"]
    pane.press("t")
    pane.shows("shop::")


@at_both_sizes
def test_a_reply_is_tied_to_its_question_and_its_thread_opens(moot, browse, size):
    _, ann, bob = team(moot, "ann", "bob")
    first, second = (ann.pub("help", body).id for body in ("Which port?", "Which branch?"))
    bob.pub("help", "7464", thread_id=first)
    bob.pub("help", "main", thread_id=second)
    pane = browse(size=size)
    pane.press("t")
    pane.shows("┃ main\n", "↳ ann: Which branch?")

    pane.press("k", "Enter")
    pane.shows("help ↳ ann: Which port?", "┃ 7464\n", "q back", without=["main", "branch"])
    bob.pub("help", "or 7465", thread_id=first)
    pane.selects("or 7465")
    pane.press("q")
    pane.shows("┃ 7464\n", "↓ 2 newer", "q close")


def test_a_thread_of_a_conversation_has_both_sides(moot, browse):
    operator, ann = team(moot, "ann")
    question = operator.send("ann", "Which port?")
    operator.send("ann", "Something else")
    ann.send("operator", "7464", thread_id=question.id)
    pane = browse("ann")
    pane.shows("↳ 1 reply", "Something else")
    pane.press("Enter")
    pane.shows("│ Which port?\n", "┃ 7464\n", without=["Something else"])


@at_both_sizes
def test_a_queue_shows_its_progress_and_each_task_with_its_tries(moot, browse, size):
    operator, ann = team(moot, "ann")
    operator.create_queue("night", attempts=1)
    operator.add_tasks("night", "lint\nport\ndocs", lines=True)
    pane = browse(size=size)
    pane.press("u")
    pane.shows("▸ night", "0/3", "3 waiting")

    long_answer = "".join(f"finding {number}\n" for number in range(30))
    ann.respond(ann.take_task("night").task.request_id, long_answer)
    dropped = ann.take_task("night").task.request_id
    operator.kill("ann")
    pane.shows("✗1 2/3", "1 failed, 1 waiting, 1 done")
    pane.press("Enter", "l")
    pane.shows("✗ port", "│ port\n", "Try 1:")
    pane.press(*[" "] * 9)
    pane.shows(f"moot queue retry {dropped}")

    pane.press("j", "l")
    pane.shows("✓ lint", "more lines (space)", without=["finding 29"])
    pane.press(*[" "] * 40)
    pane.shows("│ finding 29\n", without=["more line"])
