"""A mock model that plays each worker of a coding queue, by a script for the worker's task."""

import os
import re
import signal
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.repositories import git
from tests.support.waiting import TIMEOUT

from .model import decide, run, say, use
from .peers import PEERS

CHECK = "python3 -m unittest -q"


def a_test_of(module, value):
    case = f"class Case(unittest.TestCase):\n    def test(self):\n        assert VALUE == {value}\n"
    return f"import unittest\nfrom {module} import VALUE\n\n\n{case}"


def commit_a_python_project(folder):
    """It has no `.gitignore`, so each run of its tests leaves bytecode that git sees."""
    (folder / "shop.py").write_text("VALUE = 1\n")
    (folder / "test_shop.py").write_text(a_test_of("shop", 1))
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "--message", "Start")


class Coder:
    """One worker. A script is a generator of its steps, and `seen` is what its model last got."""

    def __init__(self, moot, name, cwd, peer):
        self.name, self.folder, self.seen, self.request = name, Path(cwd), "", None
        self._moot, self._peer = moot, peer

    @property
    def id(self):
        return re.search(r"moot msg respond (req_\w+)", self.seen)[1]

    @property
    def is_a_retry(self):
        return "was tried before" in self.seen

    def write(self, name, text):
        """Uses the agent's own tools for files. Some want to have read a file first."""
        path = str(self.folder / name)
        match self.request.dialect.agent:
            case "claude":
                yield use("Read", file_path=path)
                yield use("Write", file_path=path, content=text)
            case "gemini":
                yield use("write_file", file_path=path, content=text)
            case "opencode":
                yield use("read", filePath=path)
                yield use("write", filePath=path, content=text)
            case "codex":
                added = "".join(f"+{line}\n" for line in text.splitlines())
                patch = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch"
                yield run(f"apply_patch <<'EOF'\n{patch}\nEOF")

    def answer(self, text, *, failed=False):
        if self._peer:
            tool = PEERS[self._peer].tool.format("msg_respond")
            yield use(tool, id=self.id, body=text, failed=failed)
        else:
            yield run(f'moot msg respond {self.id} {"--failed " * failed}"{text}" --brief')
        yield say("Done.")

    def crash(self):
        """Kills the agent, and leaves its runner to report that."""
        for process in self._moot.processes():
            with suppress(psutil.Error):
                if process.environ().get("MOOT_WORKTREE") == str(self.folder):
                    os.kill(process.pid, signal.SIGKILL)
        yield say("Nobody hears this.")


class Coders:
    """`scripts` has a function of a `Coder` for each task, whose text is `Task NAME`."""

    def __init__(self, moot, model, scripts, peer=""):
        self.by_task = {name: [] for name in scripts}
        self.is_over, self.failures = threading.Event(), []
        self._moot, self._scripts, self._peer = moot, scripts, peer
        self._operator, self._running = moot.client(), {}
        model.otherwise = decide(self._next_step)

    def hang(self):
        self.is_over.wait(10 * TIMEOUT)
        yield say("Too late.")

    def _next_step(self, request):
        name = re.search(r"This session is `([\w-]+)`", request.text)[1]
        if name not in self._running:
            task = re.search(r"\| Task (\w+)", request.text)[1]
            coder = Coder(self._moot, name, self._operator.session(name).cwd, self._peer)
            self.by_task[task].append(coder)
            self._running[name] = coder, self._scripts[task](coder)
        coder, steps = self._running[name]
        coder.request, coder.seen = request, request.text
        try:
            return next(steps, say("Done."))
        except Exception as error:  # this is the model server's thread
            self.failures.append(error)
            raise
