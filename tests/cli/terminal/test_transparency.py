import os
import signal
import time

import psutil
import pytest

from tests.support.shell import is_alive
from tests.support.waiting import eventually

from .rig import PASTES, PREFIX

pytestmark = pytest.mark.slow_after_first


def ending(moot, name="api"):
    def ended():
        session = moot.client().session(name)
        return session.state == "ended" and session

    return eventually(ended)


def test_keys_pastes_sizes_and_signals_pass_through_unchanged(run, puppet):
    terminal = run(PASTES)
    assert puppet.seen("size") == [[120, 30]]

    keys = "héllo 世界\x03\x1c\x13\x04\r\x1b[A\x1bb\x1b[97;5u\x1b]11;rgb:00/00/00\x07"
    paste = "\x1b[200~" + f"a {PREFIX}m line\r" * 20_000 + "\x1b[201~"
    terminal.type(keys + paste + "\x1b")
    eventually(lambda: puppet.input == keys + paste + "\x1b")

    terminal.resize(50, 90)
    eventually(lambda: puppet.seen("size")[-1] == [90, 50])
    terminal.process.send_signal(signal.SIGINT)
    eventually(lambda: puppet.seen("signal") == ["INT"])


def test_all_output_arrives_and_the_exit_code_is_the_commands(moot, terminal):
    counting = terminal("run", "--", "sh", "-c", 'seq 100000; echo "$MOOT_SESSION_NAME"; exit 7')

    assert counting.exit_code() == 7
    counting.wait_for("".join(f"{n}\r\n" for n in range(1, 100_001)) + "sh\r\n")
    assert ending(moot, "sh").reason == "exited"
    assert counting.mode == counting.mode_at_start


def test_the_log_is_plain_text_and_bounded(moot, terminal):
    script = r"head -c 6000000 /dev/zero | tr '\0' x; printf '\033[31mred\033[0m\n'"
    assert terminal("run", "--name", "api", "--", "sh", "-c", script).exit_code() == 0

    logs = moot.text("session", "logs", "api")
    assert logs.out.endswith("xxred\n")
    assert len(logs.out) < 5_000_000
    assert "older bytes were dropped" in logs.err
    assert ending(moot).reason == "finished"


@pytest.mark.parametrize("victim", ["agent", "runner"])
def test_the_terminal_is_restored_when_a_signal_ends_the_run(moot, run, puppet, victim):
    terminal = run("\x1b[?1049h\x1b[?1000;1006h\x1b[?25l\x1b[>1u\x1b[>4;2m" + PASTES)
    assert terminal.mode != terminal.mode_at_start

    if victim == "agent":
        os.kill(puppet.started(), signal.SIGKILL)
    else:
        terminal.process.terminate()

    assert terminal.exit_code() == {"agent": 137, "runner": 143}[victim]
    assert terminal.mode == terminal.mode_at_start
    for undone in ("?1049l", "?1000l", "?1006l", "?25h", "<1u", ">4m", "?2004l"):
        terminal.wait_for("\x1b[" + undone)
    assert "signal" in ending(moot).cause


@pytest.mark.parametrize("loss", ["window", "runner"])
def test_losing_the_window_or_the_runner_ends_the_agent_and_its_session(moot, run, puppet, loss):
    moot.configure('[sessions]\nstop_grace = "1s"')
    terminal = run()
    puppet.do(
        "signal.signal(signal.SIGHUP, signal.SIG_IGN); select.select = lambda *_: signal.pause()"
    )

    terminal.hang_up() if loss == "window" else terminal.process.kill()

    assert ending(moot).reason == "exited"
    eventually(lambda: not is_alive(puppet.started()))


@pytest.mark.parametrize(("verb", "state"), [("stop", "awaiting"), ("kill", "ended")])
def test_stop_and_kill_end_the_whole_group_though_it_resists(moot, terminal, verb, state):
    moot.configure('[sessions]\nstop_grace = "200ms"')
    script = "trap '' TERM HUP; sleep 600 & echo $! > child; echo ready; wait"
    stubborn = terminal("run", "--name", "api", "--", "sh", "-c", script)
    stubborn.wait_for("ready")

    assert moot("session", verb, "api").json["state"] == state

    assert stubborn.exit_code() == 137
    stubborn.wait_for("api was stopped")
    assert stubborn.mode == stubborn.mode_at_start
    eventually(lambda: not is_alive(int((moot.folder / "child").read_text())))


def test_a_stalled_terminal_does_not_keep_a_run_from_stopping(moot, terminal):
    flood = terminal("run", "--name", "api", "--", "yes")
    flood.wait_for("y\r\ny\r\n")
    flood.reading.clear()

    assert moot("session", "stop", "api").json["state"] == "awaiting"

    flood.reading.set()
    assert flood.exit_code() == 143


def test_a_runner_or_an_agent_that_was_suspended_comes_back(run, puppet):
    terminal = run()
    raw, terminal.mode = terminal.mode, terminal.mode_at_start  # as a shell would leave it
    terminal.process.send_signal(signal.SIGCONT)
    eventually(lambda: terminal.mode == raw)

    puppet.do("os.kill(0, signal.SIGSTOP)", wait=False)
    eventually(lambda: psutil.Process(puppet.started()).status() == psutil.STATUS_STOPPED)

    terminal.type("\x1aback")

    puppet.wait_for("back")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs /dev/full")
@pytest.mark.parametrize(("mode", "reason"), [("interactive", "finished"), ("headless", "")])
def test_a_run_that_ends_well_on_a_full_disk_is_not_taken_for_lost(moot, terminal, mode, reason):
    script = (
        'for run in "$MOOT_HOME"/runs/*; do ln -s /dev/full "$run/exit.$PPID.new"; done; echo $$'
    )
    if mode == "interactive":
        terminal("run", "--name", "api", "--", "sh", "-c", script)
    else:
        moot("session", "new", "api", "--prompt", "go", "--", "sh", "-c", script)
    operator = moot.client()
    [full] = eventually(lambda: list(moot.home.glob("runs/*/exit.*.new")))
    pid = int(eventually(lambda: operator.logs("api").text))
    eventually(lambda: not is_alive(pid))
    # The first attempt to record the exit leaves no trace to wait for, since the disk is full.
    time.sleep(0.5)
    assert operator.session("api").state == "working"

    full.unlink()

    eventually(lambda: operator.session("api").state != "working")
    assert operator.session("api").reason == reason


def test_the_runner_is_light(run):
    runner = psutil.Process(run().process.pid)

    assert runner.memory_info().rss < 30 << 20


def test_a_name_is_made_up_and_a_lone_word_may_be_a_profile(moot, terminal):
    moot.configure('[agents.helper]\ncommand = ["false"]\ninteractive = ["echo", "the profile"]')

    for name in ("helper", "helper-2"):
        helper = terminal("run", "--", "helper")
        assert helper.exit_code() == 0
        helper.wait_for("the profile")
        helper.wait_for(f"this session is {name}.")
        assert ending(moot, name).agent == "helper"


def test_a_name_alone_takes_up_the_session_with_its_setting(moot, terminal):
    (moot.folder / "sub").mkdir()
    setting = ("--cwd", "sub", "--env", "WHO=me", "--", "sh", "-c", 'echo "$WHO in ${PWD##*/}"')

    for arguments in (setting, ()):
        again = terminal("run", "--name", "api", *arguments)
        assert again.exit_code() == 0
        again.wait_for("me in sub")
        ending(moot)

    assert moot.client().session("api").runs == 2


def test_what_cannot_run_is_refused_with_the_way_out(moot, terminal, run):
    run()
    moot("session", "new", "other")
    refusals = [
        (("run",), 2, "Say what to run"),
        (("run", "--name", "new"), 2, "Say what to run"),
        (("run", "--agent", "nobody"), 1, "There is no profile"),
        (("run", "--name", "api", "--", "true"), 1, "api is running"),
        (("run", "--name", "typo", "--", "no-such-program"), 1, "could not start no-such-program"),
        (("attach", "other"), 1, "has no terminal"),
        (("attach", "typo"), 1, "moot session resume typo"),
    ]
    for arguments, code, text in refusals:
        refused = terminal(*arguments)
        assert refused.exit_code() == code
        refused.wait_for(text)

    assert moot("run", "--", "true", code=1).error["code"] == "no-terminal"
    assert len(os.listdir(moot.home / "runs")) == 1


def test_a_conversation_that_the_agent_has_lost_is_started_afresh_here(moot, terminal):
    moot.configure("""[agents.helper]
        command = ["false"]
        interactive = ["echo", "a fresh start"]
        interactive_resume = ["sh", "-c", "echo never heard of it; exit 1"]
        lost_pattern = "never heard" """)
    assert terminal("run", "--name", "api", "--", "helper").exit_code() == 0
    ending(moot)

    again = terminal("run", "--name", "api")

    assert again.exit_code() == 0
    again.wait_for("never heard of it")
    again.wait_for("a fresh start")
