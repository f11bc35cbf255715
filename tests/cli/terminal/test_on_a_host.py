from contextlib import closing

from tests.support.hosts import Machine
from tests.support.needs import need
from tests.support.waiting import eventually

from .rig import Terminal

READER = 'echo ready; while read -r line; do echo "got $line"; moot page; done'


def test_a_terminal_on_a_host_gets_its_hints_and_is_stopped_from_afar(moot):
    gpu, operator = Machine(moot, "gpu", config=""), moot.client()
    command = ("run", "--name", "api", "--", "sh", "-c", READER)
    with closing(Terminal(gpu, *command)) as too_early:
        too_early.wait_for("Start `moot host NAME` first")
    gpu.start_host()
    with closing(Terminal(gpu, *command)) as terminal:
        terminal.wait_for("ready")
        assert operator.send("api", "first body").delivery.path == "terminal"
        terminal.wait_for("first body")
        assert operator.stop("api").host == "gpu"
        terminal.wait_for("api was stopped")
    assert "first body" in operator.logs("api").text


def test_a_detached_run_on_a_host_can_be_attached_there(moot):
    need("tmux")
    gpu = Machine(moot, "gpu", config=f"[agents.reader]\ncommand = ['sh', '-c', '{READER}']\n")
    gpu.start_host()("run", "--detach", "--name", "api", "--", "reader")
    with closing(Terminal(gpu, "attach", "api")) as terminal:
        terminal.wait_for("ready")
        moot.client().kill("api")
    eventually(lambda: not gpu.runs())
