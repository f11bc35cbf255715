"""Claude Code gives each shell command a process session of its own, which must end with it."""

import json
import os
import signal

from tests.support.escapes import escaping, listed, survivors
from tests.support.waiting import eventually

from .model import run


def test_claude_code_is_killed_during_a_command(moot, model):
    pids, ready = moot.folder / "pids", moot.folder / "ready"
    moot.configure('[sessions]\nstop_grace = "200ms"\n')
    work = moot.script("work", f"{escaping(pids)}\necho $$ | tee {ready} >> {pids}; sleep 600")
    model.script("claude", run(work))
    claude = ["claude", "-p", "--allowedTools", f"Bash({work})"]
    moot("session", "new", "worker", "--prompt", "Begin.", "--", *claude)
    [command] = listed(ready)
    [record] = moot.home.glob("runs/*/group")
    agent = json.loads(record.read_text())["group"]
    assert os.getsid(command) != agent

    os.kill(agent, signal.SIGKILL)
    operator = moot.client()
    eventually(lambda: operator.session("worker").state == "ended")
    assert survivors(pids) == []
