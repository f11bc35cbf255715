"""A night of coding beside a plain script, and whether a task costs more in a long night."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.benchmarks.bodies import body
from tests.benchmarks.daemon import Daemon
from tests.benchmarks.findings import Finding, as_time
from tests.benchmarks.stopwatch import run, timed
from tests.support.repositories import git

_TASKS, _WORKERS, _FILES = 24, 4, 3000
_FEW, _MANY = 50, 500


def night(bench):
    """24 coding tasks for 4 workers in 3,000 files, beside a script that lands one at a time."""
    count, second = bench.scaled(_TASKS), bench.scaled(1.0)
    setup = f"test -d deps || {{ sleep {2 * second}; mkdir deps; touch deps/lib; }}"
    commands = (setup, f"sleep {second}", f"sleep {2 * second}")
    ours, theirs = bench.interleave(
        partial(_with_moot, bench, count, *commands),
        partial(_with_a_script, bench, count, *commands),
    )
    creating, working = zip(*ours, strict=True)
    yield Finding("A night of 24 tasks", as_time, working, "a plain script", theirs, at_most=0.5)
    yield Finding("`queue create` before it, with its set-up and check", as_time, creating)


def long_night(bench):
    """moot's own time for a task that takes none, in a night of 500 tasks and in one of 50."""

    def time_for_a_task(count):
        return _with_moot(bench, bench.scaled(count), "true", "true", "true")[1] / bench.scaled(
            count
        )

    many, few = bench.interleave(partial(time_for_a_task, _MANY), partial(time_for_a_task, _FEW))
    yield Finding("A task among 500", as_time, many, "among 50", few, at_most=1.15)


def _repository(bench):
    folder = bench.folder() / "shop"
    for number in range(bench.scaled(_FILES)):
        (path := folder / f"part{number % 60}" / f"file{number}").parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_text(f"{number}\n{body()}\n" * 8)
    (folder / ".gitignore").write_text("deps/\n")
    git(folder, "init", "--quiet", "--initial-branch", "main")
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "--message", "Start")
    git(folder, "gc", "--quiet")
    return folder


def _assert_all_landed(folder, count):
    assert len(git(folder, "diff", "--name-only", "main", "moot/night").split()) == count
    assert int(git(folder, "rev-list", "--count", "main..moot/night")) == count


def _with_moot(bench, count, setup, work, check):
    """The seconds that `queue create` takes, and those from `queue add` until all have landed."""
    folder, daemon = _repository(bench), Daemon(bench)
    env = daemon.env | {"XDG_DATA_HOME": str(bench.folder())}
    worker = f'{work}; echo done > "part0/$MOOT_SESSION_NAME"; {daemon.moot} session return Done'

    def moot(*words, input=""):
        return run([daemon.moot, "--json", "queue", *words], env, input)

    def do_the_tasks():
        moot("add", "night", "--lines", input="".join(f"Task {n}\n" for n in range(count)))
        return json.loads(moot("wait", "night"))

    flags = ("--cwd", folder, "--workers", str(_WORKERS), "--setup", setup, "--check", check)
    creating, _ = timed(moot, "create", "night", *flags, "--", "sh", "-c", worker)
    working, result = timed(do_the_tasks)
    assert result["queue"]["landed"] == count
    _assert_all_landed(folder, count)
    daemon.stop()
    return creating, working


def _with_a_script(bench, count, setup, work, check):
    """A worktree for each task. Then it is rebased, checked and landed, one task at a time."""
    folder, trees = _repository(bench), bench.folder()
    managing, landing = threading.Lock(), threading.Lock()
    git(folder, "branch", "moot/night")

    def do_a_task(number):
        tree = trees / str(number)
        with managing:
            git(folder, "worktree", "add", "--quiet", "--detach", tree, "moot/night")
        run(["sh", "-c", f"cd {tree}; {setup}; {work}; echo done > part0/task-{number}"])
        git(tree, "add", "--all")
        git(tree, "commit", "--quiet", "--message", f"Task {number}")
        with landing:
            git(tree, "rebase", "--quiet", "moot/night")
            run(["sh", "-c", f"cd {tree}; {check}"])
            git(tree, "update-ref", "refs/heads/moot/night", "HEAD")
        with managing:
            git(folder, "worktree", "remove", "--force", tree)

    with ThreadPoolExecutor(_WORKERS) as pool:
        seconds, _ = timed(lambda: list(pool.map(do_a_task, range(count))))
    _assert_all_landed(folder, count)
    return seconds
