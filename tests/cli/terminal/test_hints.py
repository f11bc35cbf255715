import signal

import psutil
import pytest

from tests.support.waiting import eventually

from .rig import PASTES, wait_for_a_later_hint

pytestmark = pytest.mark.slow_after_first

HINT = "moot: new message. Read: moot page - Reply: moot msg send operator TEXT"
PASTED_HINT = f"\x1b[200~{HINT}\x1b[201~"


def test_a_burst_gives_one_hint_with_no_body_and_its_enter_comes_apart(moot, run, puppet):
    run()
    operator = moot.client()

    paths = {operator.send("api", f"secret {n}").delivery.path for n in range(30)}

    puppet.wait_for("\r")
    wait_for_a_later_hint(moot)
    assert paths == {"terminal"}
    assert puppet.seen("read") == [HINT, "\r"]


def test_a_line_based_program_gets_each_hint_and_can_act_on_it(moot, terminal):
    script = 'echo ready; while read -r line; do echo "got $line"; moot page; done'
    reader = terminal("run", "--name", "api", "--", "sh", "-c", script)
    reader.wait_for("ready")

    moot.client().send("api", "first body")
    reader.wait_for("first body")
    moot.client().send("api", "second body", no_reply=True)

    reader.wait_for("second body")
    reader.wait_for("got moot: new message from operator. Read: moot page")


def test_half_a_line_is_neither_changed_nor_submitted(moot, run, puppet):
    terminal = run(PASTES)
    terminal.type("half a li")
    puppet.wait_for("half a li")

    moot.client().send("api", "hello")
    wait_for_a_later_hint(moot)
    assert puppet.input == "half a li"

    terminal.type("ne\r")
    eventually(lambda: puppet.input == f"half a line\r{PASTED_HINT}\r")


def test_a_prompt_that_esc_brings_back_is_an_unsent_line(moot, run, puppet):
    terminal = run(PASTES)
    terminal.type("second thoughts\r")
    terminal.wait_for("second thoughts")
    terminal.type("\x1b")
    puppet.wait_for("\x1b")
    puppet.write("> second thoughts")

    moot.client().send("api", "hello")
    wait_for_a_later_hint(moot)
    assert puppet.input == "second thoughts\r\x1b"

    terminal.type("\x15")
    puppet.wait_for(f"\x15{PASTED_HINT}\r")


def test_a_line_is_still_unsent_if_ctrl_c_went_to_the_turn(moot, run, puppet):
    terminal = run(PASTES)
    terminal.type("next idea\x03")
    puppet.wait_for("\x03")
    puppet.write("Interrupted")

    moot.client().send("api", "hello")

    wait_for_a_later_hint(moot)
    assert puppet.input == "next idea\x03"


def test_what_the_terminal_says_by_itself_holds_no_hint_back(moot, run, puppet):
    terminal = run()
    reports = "\x1b[?62;4c\x1b[12;1R\x1b[I\x1b[<0;3;4M\x1b]11;rgb:00/00/00\x1b\\\x1bP>|xterm\x1b\\"
    terminal.type(reports)
    puppet.wait_for(reports)

    moot.client().send("api", "hello")

    eventually(lambda: puppet.input == f"{reports}{HINT}\r")


def test_keys_pressed_in_the_middle_of_a_hint_follow_its_enter(moot, run, puppet):
    terminal = run()
    puppet.do(
        "while not select.select([0], [], [])[0]: pass\nwrite('arrived')\norders.readline()",
        wait=False,
    )
    moot.client().send("api", "hello")
    terminal.wait_for("arrived")

    terminal.type("mine")
    puppet.do("go on")

    eventually(lambda: puppet.input == f"{HINT}\rmine")


def test_mail_that_was_read_meanwhile_is_not_hinted(moot, run, puppet):
    terminal = run()
    terminal.type("x")
    puppet.wait_for("x")
    moot.client().send("api", "hello")
    moot("--as", "api", "page")

    terminal.type("\x7f")

    wait_for_a_later_hint(moot)
    assert puppet.input == "x\x7f"


def test_nothing_is_typed_into_a_dialog_and_its_one_key_answer_is_no_draft(moot, run, puppet):
    terminal = run()
    agent = moot.client("api")
    agent.set_state("needs-input")

    moot.client().send("api", "hello")
    terminal.type("1")
    wait_for_a_later_hint(moot)
    assert puppet.input == "1"

    agent.set_state("working")
    eventually(lambda: puppet.input == f"1{HINT}\r")


def test_a_dialog_that_opens_while_a_hint_waits_gets_nothing(moot, run, puppet):
    terminal = run()
    terminal.type("go")
    puppet.wait_for("go")
    moot.client().send("api", "hello")

    moot.client("api").set_state("needs-input")
    terminal.type("\r")

    wait_for_a_later_hint(moot)
    assert puppet.input == "go\r"


def test_a_dialog_that_nobody_reported_is_not_confirmed(moot, run, puppet):
    terminal = run(PASTES)
    puppet.do("echo = False")
    moot.client().send("api", "hello")
    puppet.wait_for(PASTED_HINT)

    terminal.type("\x1b")
    puppet.wait_for(f"{PASTED_HINT}\x1b{PASTED_HINT}")
    assert "\r" not in puppet.input
    puppet.do("echo = True")
    terminal.type("\x0c")

    puppet.wait_for(f"{PASTED_HINT}\r")
    assert puppet.input.count("\r") == 1


def test_nothing_is_typed_once_the_agent_has_exited(moot, terminal):
    script = "moot run --name api -- sh -c 'echo ready; head -c3 >/dev/null'; echo back; exec cat"
    shell = terminal("-c", script, program="sh")
    shell.wait_for("ready")
    shell.type("bye")
    shell.wait_for("bye")
    moot.client().send("api", "while it ran")
    shell.type("\x04")
    shell.wait_for("back")
    eventually(lambda: moot.client().session("api").state == "ended")

    assert moot.client().send("api", "after it ended").delivery.path == "stored"

    wait_for_a_later_hint(moot)
    assert b"moot: new" not in shell.output


@pytest.mark.parametrize(("modes", "key"), [("", "\x1b"), ("\x1b[>1u", "\x1b[27u")])
def test_an_interrupt_is_its_key_and_then_the_hint(moot, run, puppet, modes, key):
    run(modes)

    moot("interrupt", "api", "stop that")

    puppet.wait_for("\r")
    assert puppet.seen("read") == [key, HINT, "\r"]


def test_a_run_outlives_the_daemon_and_the_next_one_hints_it(moot, run, puppet):
    terminal = run()
    terminal.type("x")
    puppet.wait_for("x")
    moot("msg", "send", "api", "hello")

    moot.kill_daemon()
    terminal.type("\r")
    puppet.wait_for("x\r")
    moot("daemon", "start")

    puppet.wait_for(f"x\r{HINT}\r")
    assert moot("session", "show", "api").json["runs"] == 1

    moot("daemon", "stop")
    puppet.do("sys.exit(3)", wait=False)
    assert terminal.exit_code() == 3
    moot("daemon", "start")
    eventually(lambda: "code 3" in moot("session", "show", "api").json.get("cause", ""))


def test_a_frozen_daemon_does_not_freeze_the_terminal(moot, run, puppet):
    terminal = run()
    daemon = psutil.Process(moot("daemon", "status").json["pid"])
    terminal.type("x")
    moot.client().send("api", "hello")
    wait_for_a_later_hint(moot)
    daemon.send_signal(signal.SIGSTOP)
    runner = psutil.Process(terminal.process.pid)
    sockets = len(runner.net_connections("unix"))

    terminal.type("\r")
    eventually(lambda: len(runner.net_connections("unix")) > sockets)  # It is asking for the hint.
    terminal.type("still here\r")
    puppet.wait_for("still here")

    daemon.send_signal(signal.SIGCONT)
    puppet.wait_for(f"still here\r{HINT}\r")


def test_enter_is_pressed_again_if_it_only_made_a_new_line(moot, terminal, puppet):
    known_agent = moot.script("gemini", 'shift; exec "$@"')  # With -p, moot adds no flags.
    started = terminal("run", "--name", "api", "--", known_agent, "-p", *puppet.command, PASTES)
    started.wait_for("puppet is ready")
    puppet.do("echo = False; write(' > ')")
    moot.client().send("api", "hello")
    puppet.wait_for(PASTED_HINT)
    puppet.write(HINT)
    puppet.wait_for("\r")

    puppet.write("\r\n   ")

    eventually(lambda: puppet.input == f"{PASTED_HINT}\r\r")
