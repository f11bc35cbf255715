"""One night with every trouble at once. The test plays the world, and never the person."""

import json
import os
import signal

import pytest

from tests.support.escapes import escaping, survivors
from tests.support.shell import is_alive
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

CONFIG = """
[sessions]
stop_grace = "200ms"
[liveness]
stall = "8s"
linger = "12s"
"""
PROFILE = """
[agents.{name}]
command = {command}
provider_errors = {{overloaded = "Error 529", usage-limit = "weekly limit", task = "too long"}}
"""
# It fails as the files in $TASKS say, and otherwise does the task.
AGENT = """
export AGENT=$1
if [ -e "$TASKS/broken" ]; then echo "node: not found" >&2; exit 127; fi
if [ $AGENT = first ] && [ -e "$TASKS/limited" ]; then echo "At your weekly limit."; exit 1; fi
if [ -e "$TASKS/overloaded" ] && ! grep -qE "Task (lingers|hangs)" "$MOOT_PROMPT_FILE"; then
    until [ -e "$TASKS/quiet" ] && [ -e "$TASKS/talkative" ]; do echo waiting; sleep 0.1; done
    echo "Error 529"; exit 1
fi
exec "$2"
"""
LINGERS = 'touch $NAME; moot msg respond "$ID" Done.; signal {name}; {forever}'
HANGS = """
if [ ! -e "$TASKS/hung" ]; then {escape}
    sleep 600
fi
for pid in $(cat "$TASKS/hung"); do ! kill -0 $pid 2>/dev/null || signal overlapped; done
touch $NAME
"""
MEETS_THE_LIMIT = """
echo $AGENT >> halves
if [ $AGENT = first ]; then signal limited; echo "At your weekly limit."; exit 1; fi
signal broken
"""


def add_tasks(project):
    """Add the night's tasks, and return the names of those that can succeed."""
    escape = escaping(project.tasks / "escaped")
    scripts = {
        "lingers-1": LINGERS.format(name="quiet", forever="sleep 600"),
        "lingers-2": LINGERS.format(name="talkative", forever="while :; do date; sleep 1; done"),
        "hangs": HANGS.format(escape=escaping(project.tasks / "hung")),
        "oversized-1": "echo 'Prompt is too long'; exit 1",
        "oversized-2": f"{escape}\necho 'Prompt is too long'; exit 1",
        "escapes": f"{escape}\ntouch $NAME",
        "halves": MEETS_THE_LIMIT,
    }
    *_, halves = [project.add(name, script) for name, script in scripts.items()]
    later = [f"later-{number}" for number in range(4)]
    for name in later:
        project.add(name, "touch $NAME", "--after", halves)
    return {name for name in [*scripts, *later] if not name.startswith("oversized")}


def wait_for_suspension(operator, agent, kind):
    def is_suspended():
        return (agent, kind) in {
            (s.agent, s.kind) for s in operator.queue("night").queue.suspensions
        }

    eventually(is_suspended)


def test_every_task_that_can_succeed_lands_and_no_process_is_left(moot, project):
    agent = moot.script("agent", AGENT)
    commands = {name: json.dumps([agent, name, project.worker]) for name in ("first", "second")}
    profiles = (PROFILE.format(name=name, command=command) for name, command in commands.items())
    moot.configure(CONFIG + "".join(profiles))
    project.signal("overloaded")
    check = 'git rev-parse HEAD >> "$TASKS/passed"'
    project.moot("queue", "create", "night", "--agent", "first,second", "--check", check)
    project.moot("queue", "pause", "night")
    possible = add_tasks(project)
    project.moot("queue", "resume", "night")
    operator = moot.client()
    daemon = operator.status().pid

    # Every worker is now past its last command, so none can start a daemon.
    wait_for_suspension(operator, "first", "provider")
    os.kill(daemon, signal.SIGKILL)
    lock = moot.home / "lock"
    eventually(lambda: lock.read_text().strip() not in ("", str(daemon)))
    assert not is_alive(daemon)
    (project.tasks / "overloaded").unlink()

    wait_for_suspension(operator, "second", "workers")
    (project.tasks / "broken").unlink()
    tasks = project.settle()

    assert {subject.removeprefix("Task ") for subject in project.landed()} == possible
    project.assert_record_matches_git(tasks)
    assert project.git("show", "moot/night:halves").split() == ["first", "second"]
    failed = [(t.attempts, "Prompt is too long" in t.cause) for t in tasks if t.state != "done"]
    assert failed == [(3, True)] * 2
    assert len(moot("status", code=None).json["outages"]) == 1
    assert not (project.tasks / "overlapped").exists()
    assert survivors(project.tasks / "escaped") + survivors(project.tasks / "hung") == []
    eventually(lambda: len(moot.processes()) == 1)
