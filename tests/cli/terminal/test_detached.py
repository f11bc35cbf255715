import os
import shutil

import psutil
import pytest

from moot.cli.runners.terminal.keys import KeyReader
from tests.support.needs import need
from tests.support.shell import MOOT, SCRIPTS, Shell, is_alive
from tests.support.waiting import eventually

from .rig import PREFIX

pytestmark = pytest.mark.slow_after_first


@pytest.fixture
def detach(moot, puppet):
    need("tmux")

    def detach():
        session = moot("run", "--detach", "--name", "api", "--", *puppet.command).json
        puppet.started()
        return session

    return detach


def only_the_daemon_is_left(moot):
    return len(moot.processes()) == 1 and not os.listdir(moot.home / "runs")


def test_a_person_can_attach_type_and_detach_whatever_their_own_tmux_does(
    moot, detach, puppet, in_tmux
):
    (moot.folder / ".tmux.conf").write_text("set -g prefix C-a\nbind -n x kill-server\n")
    assert detach()["state"] == "working"
    moot("msg", "send", "api", "hello")
    puppet.wait_for("moot page - Reply: moot msg send operator TEXT\r")

    tmux = in_tmux("attach", "api")
    tmux.wait_for("moot: new message")
    tmux.type(f"\x01x{PREFIX}{PREFIX}é")
    puppet.wait_for(f"\x01x{PREFIX}é")
    tmux("resize-window", "-x", "80", "-y", "20")
    eventually(lambda: puppet.seen("size")[-1] == [80, 20])
    tmux.type(f"{PREFIX}d")

    eventually(lambda: "[detached" in tmux.screen("-S", "-"))
    assert is_alive(puppet.started())
    assert "TMUX" not in puppet.seen("environment")[0]


def test_a_run_gets_hints_and_a_visitor_though_its_folder_was_deleted(
    moot, detach, puppet, in_tmux
):
    detach()
    shutil.rmtree(moot.home / "runs")
    moot("msg", "send", "api", "hello")
    in_tmux("attach", "api").wait_for("moot: new message")
    assert moot("session", "show", "api").json["runs"] == 1


def test_the_token_is_in_no_argv_and_no_file(moot, detach, puppet):
    assert "token" not in detach()
    token = puppet.seen("environment")[0]["MOOT_TOKEN"]

    assert moot.with_env(MOOT_TOKEN=token)("session", "show").json["name"] == "api"
    assert not any(token in " ".join(process.cmdline()) for process in moot.processes())
    files = [path for path in moot.home.rglob("*") if path.is_file()]
    assert not any(token.encode() in path.read_bytes() for path in files)
    assert moot.with_env(MOOT_TOKEN=token)("attach", "api", code=1).error["code"] == "forbidden"


def test_a_message_resumes_a_stopped_session_in_tmux(moot, run, puppet, terminal):
    need("tmux")
    here = run()
    elsewhere = terminal("attach", "api")
    assert elsewhere.exit_code() == 1
    elsewhere.wait_for("runs in another terminal")
    moot("session", "stop", "api")
    here.exit_code()

    assert moot("msg", "send", "api", "hello").json["delivery"] == {"path": "wake"}

    puppet.started(times=2)
    puppet.wait_for("TEXT\r")
    assert moot("session", "show", "api").json["runs"] == 2


def test_attach_resumes_a_stopped_session_and_its_own_conversation(moot, terminal):
    need("tmux")
    moot.configure("""[agents.helper]
        command = ["false"]
        interactive = ["sh", "-c", "echo $0 > first; exec cat", "{conversation}"]
        interactive_resume = ["sh", "-c", "echo resumed $0; exec cat", "{conversation}"]""")
    moot("run", "--detach", "--agent", "helper")
    first = moot.folder / "first"
    conversation = eventually(lambda: first.exists() and first.read_text().strip())
    moot("session", "stop", "helper")
    eventually(lambda: only_the_daemon_is_left(moot))

    attached = terminal("attach", "helper")

    eventually(lambda: f"resumed {conversation}" in attached.screen())


def test_a_detached_run_outlives_the_daemon_and_ends_by_its_exit_code(moot, detach, puppet):
    detach()
    moot.kill_daemon()

    moot("interrupt", "api", "hello")
    puppet.wait_for("TEXT\r")
    puppet.do("sys.exit(5)", wait=False)

    eventually(lambda: "code 5" in moot.client().session("api").cause)
    assert len(puppet.seen("pid")) == 1
    eventually(lambda: only_the_daemon_is_left(moot))


def test_the_death_of_its_tmux_ends_the_run(moot, detach, puppet):
    detach()

    psutil.Process(puppet.started()).parent().parent().kill()

    eventually(lambda: moot.client().session("api").reason == "exited")
    eventually(lambda: only_the_daemon_is_left(moot))


def test_a_home_too_long_for_a_socket_works(tmp_path):
    need("tmux")
    (folder := tmp_path / ("long " * 30)).mkdir()
    moot = Shell(folder)
    try:
        assert moot("run", "--detach", "--", "cat").json["state"] == "working"
        assert moot("session", "kill", "cat").json["reason"] == "killed"
        moot("daemon", "stop")
    finally:
        moot.close()


def test_a_command_that_cannot_start_is_reported_at_once(moot):
    need("tmux")

    failed = moot("run", "--detach", "--", "no-such-program", code=1)

    assert "could not start no-such-program" in failed.error["error"]


def test_without_tmux_the_error_says_how_to_get_it(moot, terminal):
    moot.env["PATH"] = SCRIPTS

    assert "apt install tmux" in moot("run", "--detach", "--", "cat", code=1).error["error"]
    assert moot("session", "list").json["sessions"] == []

    terminal("run", "--name", "api", "--", "/bin/sh", "-c", "echo ready; read x").wait_for("ready")
    moot("session", "stop", "api")
    moot("msg", "send", "api", "hello")
    eventually(lambda: "needs tmux" in moot.client().session("api").cause)


@pytest.fixture
def attach(detach, terminal):
    """`attach(term)` shows the detached puppet on a terminal of that type."""

    def attach(term):
        detach()
        attached = terminal(f"TERM={term}", MOOT, "attach", "api", program="env")
        attached.wait_for("puppet is ready")
        return attached

    return attach


@pytest.mark.parametrize("term", ["xterm-256color", "vt220", "one-without-terminfo", "dumb"])
@pytest.mark.slow_after_first
def test_what_an_agent_and_any_terminal_say_to_each_other_arrives(attach, puppet, term):
    attached = attach(term)
    copy, title, notification = "\x1b]52;c;aGVsbG8=\x07", "\x1b]0;Busy\x07", "\x1b]9;Done\x07"

    puppet.write(f"\x1b[>1u{copy}{title}{notification}")

    for expected in (";aGVsbG8=", title, notification):
        attached.wait_for(expected)
    attached.wait_for("\x1b[>4;")  # only when it is asked does a terminal report Shift+Enter
    attached.type("\x1b[27;2;13~\x1b[13;2u\r\x03\x1b[Z")
    eventually(lambda: puppet.input.endswith("\x1b[Z"))
    keys = KeyReader().feed(puppet.input.encode())
    pressed = [key.name for key in keys if key.name != "report"]
    assert pressed == ["shift+enter", "shift+enter", "enter", "ctrl+c", "shift+tab"]
