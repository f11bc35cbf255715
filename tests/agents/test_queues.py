"""A night at a queue, with the real Claude Code as its workers."""

import os
import re
import signal
import threading
from collections import Counter

from tests.support.waiting import TIMEOUT, eventually

from .model import decide, fail, run, say


def test_every_task_ends_with_an_answer_or_a_cause(moot, model):
    names = ["outlives", "crashes", "limited", "hangs"]
    tries, killed, hung, over = Counter(), *(threading.Event() for _ in range(3))

    def work(request):
        id = re.search(r"moot msg respond (req_\w+)", request.text)[1]
        name = re.search(r"\| task-(\w+)", request.text)[1]
        if f"Answered {id}" in request.text:
            return say("Done.")
        tries[name] += 1
        if name == "crashes":
            assert ("was tried before" in request.text) == (tries[name] > 1)
            crash(name)
        elif (name, tries[name]) == ("limited", 1):
            return fail(429)
        elif (name, tries[name]) == ("hangs", 1):
            hung.set()
            over.wait(3 * TIMEOUT)
        elif name == "outlives":
            killed.wait(TIMEOUT)
        return run(f'moot msg respond {id} "{name} is done" --brief')

    def holder_of(name):
        tasks = moot("queue", "show", "night").json["tasks"]
        return tasks[names.index(name)]["holder"]

    def crash(name):
        """Kills the agent, and leaves its runner to report that."""
        holder = holder_of(name)
        for process in moot.processes():
            is_the_holders = process.environ().get("MOOT_SESSION_NAME") == holder
            if is_the_holders and "claude" in process.name() + process.cmdline()[0]:
                os.kill(process.pid, signal.SIGKILL)

    model.otherwise = decide(work)
    moot("queue", "create", "night", "--agent", "claude", "--workers", "2", "--attempts", "2")
    operator = moot.client()
    try:
        moot("queue", "add", "night", "task-outlives")
        eventually(lambda: tries["outlives"])
        moot.kill_daemon()
        moot("queue", "add", "night", "--lines", input="\n".join(f"task-{n}" for n in names[1:]))
        killed.set()
        assert hung.wait(3 * TIMEOUT)
        operator.stop(holder_of("hangs"))
        operator.wait_queue("night", timeout=3 * TIMEOUT)
    finally:
        over.set()
    tasks = operator.queue("night").tasks
    assert [(task.state, task.attempts, task.answer) for task in tasks] == [
        ("done", 1, "outlives is done"),
        ("failed", 2, None),
        ("done", 1, "limited is done"),
        ("done", 2, "hangs is done"),
    ]
    assert tasks[1].cause.startswith("After 2 attempts")
    assert tries == {"outlives": 1, "crashes": 2, "limited": 2, "hangs": 2}

    eventually(lambda: not operator.fleet_status().working and len(moot.processes()) == 1)
    outages, _, morning = moot.text("status").out.partition("\n\n")
    assert "the daemon crashed" in outages
    assert re.match(r"Needs you \(1\)\n  failed-task.*signal 9.*\n +\| task-crashes\n", morning)
    assert "queue night  3 done, 1 failed" in morning
    assert re.search(r"Usage: \$[0-9.]+ and [0-9,k]+ tokens in 7 runs", morning)
    eventually(lambda: {session.state for session in operator.sessions().sessions} == {"ended"})
