"""Mail counts as read only once the model has it, whatever became of what printed it."""

import re
import subprocess
import threading
from contextlib import suppress

import psutil
import pytest

from tests.support.needs import need
from tests.support.waiting import TIMEOUT, eventually

from .by_hand import install
from .keyboard import enter
from .mcp_settings import set_up_mcp
from .model import decide, run, say, use
from .worker import at_rest, each_agent, start

ASK = 'moot msg request oracle "What is 6 times 7?" --timeout 90s'


def left_running(agent, command):
    """Codex leaves any command running after ten seconds. The others do when they are told to."""
    if agent == "claude":
        return use("Bash", command=command, run_in_background=True)
    if agent == "gemini":
        return use("run_shell_command", command=command, is_background=True)
    return run(command)


def answer(moot, text):
    oracle = moot.client("oracle")
    [asked] = eventually(lambda: oracle.call("request.list", {})["requests"])
    oracle.respond(asked["id"], text)


def answering_at_once(moot, text):
    moot("session", "new", "oracle")
    thread = threading.Thread(target=answer, args=(moot, text))
    thread.start()
    return thread


def commands(moot, word):
    """The running commands that have this word among their arguments."""
    found = []
    for process in moot.processes():
        with suppress(psutil.Error):
            found += [process] if word in process.cmdline() else []
    return found


def settled(moot, name):
    operator = moot.client()
    eventually(lambda: (s := operator.session(name)).state == "awaiting" and not s.unread)


def times_seen(model, agent, words):
    return eventually(lambda: model.texts(agent)[-1].count(words))


@each_agent
def test_a_quick_answer_is_shown_once_and_costs_no_turn(moot, model, agent):
    oracle = answering_at_once(moot, "forty-two")
    model.script(agent, run(ASK))
    start(moot, agent)
    session = at_rest(moot)
    oracle.join()
    assert [text.count("forty-two") for text in model.texts(agent)] == [0, 1]
    assert (session.runs, session.unread) == (1, 0)


@each_agent
def test_in_a_terminal_a_quick_answer_is_shown_once_and_types_no_hint(moot, model, tmux, agent):
    oracle = answering_at_once(moot, "forty-two " + "and a long line to wrap " * 30)
    model.script(agent, run(ASK), say("So it is."))
    enter(tmux, "ask the oracle")
    tmux.wait_for("So it is.")
    oracle.join()
    settled(moot, "api")
    assert [text.count("forty-two") for text in model.texts(agent)] == [0, 0, 1]
    assert "moot: new" not in tmux.screen()


@each_agent
def test_an_answer_to_a_command_left_running_reaches_the_model(moot, model, agent):
    def once_it_has_printed(_):
        answer(moot, "forty-two")
        eventually(lambda: not commands(moot, "request"))
        return say("Bye.")

    moot("session", "new", "oracle")
    model.script(agent, left_running(agent, ASK), decide(once_it_has_printed))
    start(moot, agent)
    at_rest(moot)
    assert times_seen(model, agent, "forty-two") == 1


@each_agent
def test_commands_left_running_do_not_swallow_a_wake(moot, model, tmux, agent):
    moot("session", "new", "oracle")
    operator = moot.client()

    def once_it_listens(_):
        eventually(lambda: operator.session("api").listening)
        return say("I will wait.")

    follow = left_running(agent, "moot msg inbox --follow --ack")
    model.script(agent, left_running(agent, ASK), follow, decide(once_it_listens))
    enter(tmux, "ask the oracle")
    tmux.wait_for("I will wait.")
    settled(moot, "api")
    assert not operator.session("api").listening

    answer(moot, "forty-two")

    assert times_seen(model, agent, "forty-two")


@each_agent
def test_an_answer_that_the_agent_cuts_comes_again_with_the_way_to_read_it(moot, model, agent):
    oracle = answering_at_once(moot, " ".join(f"word{number}" for number in range(9000)))
    model.script(agent, run(ASK))
    start(moot, agent)
    assert at_rest(moot).unread == 0
    oracle.join()
    assert "word4500" not in model.texts(agent)[1]
    assert "The whole text: moot msg show" in model.texts(agent)[-1]


MCP_TOOLS = {"claude": "mcp__moot__", "codex": "mcp__moot.", "gemini": "mcp_moot_"}


@each_agent
@pytest.mark.parametrize("through", ["shell", "mcp"])
def test_of_a_long_backlog_only_what_the_model_got_is_marked(moot, model, agent, through):
    operator = moot.client()
    for number in range(60):
        operator.pub("log", f"entry-{number}-begins {'filler ' * 100} entry-{number}-ends")
    read = run("moot msg sub -t log --ack")
    if through == "mcp":
        set_up_mcp(moot, agent)
        read = use(f"{MCP_TOOLS[agent]}msg_sub", topic=["log"], ack=True)
    model.script(agent, read)
    start(moot, agent)
    at_rest(moot)
    got = set(re.findall(r"entry-(\d+)-begins (?:filler ){100} entry", model.texts(agent)[-1]))
    unread = {str(message.seq - 1) for message in moot.client("worker").read("log").messages}
    assert 0 < len(unread) < 60
    assert len(got | unread) == 60


def thinking_until(begun, over):
    return decide(lambda _: begun.set() or (over.wait(TIMEOUT) and say("Too late.")))


@each_agent
@pytest.mark.parametrize("is_typed", [True, False], ids=["typed", "woken"])
def test_mail_that_came_with_an_interrupted_prompt_is_not_lost(moot, model, tmux, agent, is_typed):
    begun, over = threading.Event(), threading.Event()
    model.script(agent, thinking_until(begun, over), say("I have changed course."))
    moot("msg", "send", "api", "the first body", *["--quiet"] * is_typed)
    if is_typed:
        enter(tmux, "go on")
    assert begun.wait(TIMEOUT)

    moot("interrupt", "api", "change course")

    tmux.wait_for("I have changed course.")
    over.set()
    # Claude Code keeps the prompt of a wake, and moot repeats it all the same.
    times = 2 if agent == "claude" and not is_typed else 1
    seen = model.texts(agent)[-1]
    assert 1 <= seen.count("the first body") <= times
    assert seen.count("change course") == 1


@each_agent
def test_an_answer_printed_just_before_an_interrupt_is_not_lost(moot, model, agent):
    begun, over = threading.Event(), threading.Event()
    oracle = answering_at_once(moot, "forty-two")
    model.script(agent, run(ASK), thinking_until(begun, over))
    start(moot, agent)
    assert begun.wait(TIMEOUT)

    moot("interrupt", "worker", "change course")

    times_seen(model, agent, "change course")
    over.set()
    oracle.join()
    assert model.texts(agent)[-1].count("forty-two") == 1


def start_claude_by_hand(moot):
    install(moot, "claude")
    socket = moot.folder.parent / "tmux"
    command = [need("tmux"), "-S", socket, "new-session", "-d", "claude Begin."]
    subprocess.run(command, env=moot.env, cwd=moot.folder, check=True)


def test_an_answer_wakes_a_hand_started_claude_code_that_gave_up_on_its_command(moot, model):
    moot("session", "new", "oracle")
    model.script("claude", use("Bash", command=ASK, timeout=3000), say("I will wait."))
    start_claude_by_hand(moot)
    eventually(lambda: len(model.texts("claude")) == 2)
    settled(moot, "claude-project")

    answer(moot, "forty-two")

    times_seen(model, "claude", "forty-two")
    settled(moot, "claude-project")
    assert model.texts("claude")[-1].count("forty-two") == 1


def test_claude_codes_pager_leaves_mail_to_a_command_that_waits_for_it(moot, model):
    model.script("claude", run("moot msg inbox --wait --ack"))
    start_claude_by_hand(moot)
    eventually(lambda: any(p.net_connections("unix") for p in commands(moot, "inbox")))

    moot("msg", "send", "claude-project", "mind the gap")

    times_seen(model, "claude", "mind the gap")
    settled(moot, "claude-project")
    assert [text.count("mind the gap") for text in model.texts("claude")] == [0, 1]
