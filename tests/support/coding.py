"""A scratch repository with a coding queue, whose workers are shell scripts."""

import json
import re
import subprocess
from pathlib import Path

from .hosts import Machine
from .repositories import in_folder
from .waiting import TIMEOUT, eventually

# It fails if any file says so, and names each tree that it has passed.
CHECK = (
    'if grep -rs BROKEN --exclude=.git .; then exit 1; fi; git rev-parse HEAD >> "$TASKS/passed"'
)

# It keeps its prompt, runs the script of the task that the prompt names, and answers.
_WORKER = r"""
prompt=$(cat)
ID=$(printf '%s' "$prompt" | grep -o 'respond req_[0-9a-f]*' | head -n 1 | cut -d ' ' -f 2)
NAME=$(printf '%s' "$prompt" | grep -o '| Task [a-z0-9-]*' | head -n 1 | cut -d ' ' -f 3)
echo "$MOOT_SESSION_NAME $PWD" >> "$TASKS/$NAME.runs"
RUN=$(wc -l < "$TASKS/$NAME.runs")
printf '%s' "$prompt" > "$TASKS/$NAME.prompt$((RUN))"
wait_for() { while [ ! -e "$TASKS/$1" ]; do sleep 0.02; done; }
signal() { touch "$TASKS/$1"; }
. "$TASKS/$NAME.sh"
moot msg respond "$ID" "Did $NAME."
"""


class Project:
    """`moot` is the user's shell in the repository, and `tasks` is the workers' scratch folder."""

    def __init__(self, shell, name="shop", clone_of=None):
        self.tasks = shell.folder / "tasks"
        self.tasks.mkdir(exist_ok=True)
        self.worker = shell.script("worker", _WORKER)
        self.moot = in_folder(shell.with_env(TASKS=str(self.tasks)), shell.folder / name)
        self.folder = self.moot.folder
        self.data = Path(shell.env["HOME"], ".local", "share", "moot-worktrees")
        if clone_of:
            self.git("clone", "--quiet", str(clone_of), ".")
        else:
            self.git("init", "--quiet", "--initial-branch", "main")
            self.commit({"README": "A shop\n", "list": "one\n", ".gitignore": "*.log\ndeps/\n"})

    def git(self, *args, folder=None):
        """Runs git as the user would, and leaves no identity in any config."""
        identity = ["-c", "user.name=A User", "-c", "user.email=user@example.com"]
        command = ["git", *identity, "-c", "protocol.file.allow=always", *args]
        done = subprocess.run(
            command, cwd=folder or self.folder, env=self.moot.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.removesuffix("\n")

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def commit(self, files, message="A commit of the user's"):
        self.write(files)
        self.git("add", "--", *files)
        self.git("commit", "--quiet", "--message", message)

    def add_origin(self):
        origin = str(self.folder.parent / "origin.git")
        self.git("clone", "--quiet", "--bare", ".", origin)
        self.git("remote", "add", "origin", origin)

    def create(self, *flags, check=CHECK, code=0, name="night"):
        checking = ["--check", check] if check else ["--worktree"]
        return self.moot("queue", "create", name, *checking, *flags, "--", self.worker, code=code)

    def add(self, name, script, *flags):
        """Adds a task whose worker runs `script` in its worktree, and returns the task's id."""
        (self.tasks / f"{name}.sh").write_text(script)
        return self.moot("queue", "add", "night", f"Task {name}", *flags).json["request_id"]

    def settle(self):
        """Waits for the night's end, and returns its tasks."""
        operator = self.moot.client()
        progress = operator.wait_queue("night", timeout=2 * TIMEOUT)
        assert progress.status == "settled", (progress, operator.queue("night"))
        return operator.queue("night").tasks

    def do(self, script, name="a"):
        """Has one task done, and returns it."""
        self.add(name, script)
        return self.settle()[-1]

    def signal(self, name):
        (self.tasks / name).touch()

    def wait_for(self, name):
        eventually((self.tasks / name).exists)

    def runs(self, name):
        """The worker and the folder of each run for a task."""
        return [line.split(" ", 1) for line in self.lines(f"{name}.runs")]

    def lines(self, name):
        return (self.tasks / name).read_text().splitlines() if (self.tasks / name).exists() else []

    def prompt(self, name, run=1):
        return (self.tasks / f"{name}.prompt{run}").read_text()

    def landed(self, branch="moot/night"):
        """The subjects of the branch's commits, the oldest first."""
        return self.git("log", "--reverse", "--format=%s", f"main..{branch}").splitlines()

    def files(self, commit="moot/night"):
        return set(self.git("ls-tree", "-r", "-z", "--name-only", commit).split("\0")) - {""}

    def saved(self, text):
        """The refs under refs/moot/ that have this text in a file."""
        refs = self.git("for-each-ref", "--format=%(refname)", "refs/moot").split()
        return [ref for ref in refs if text in self.git("show", "--format=", ref)]

    def worktrees(self):
        return sorted(self.data.glob("*/slot-*"))

    def assert_record_matches_git(self, tasks, branch="moot/night", *, checked=True):
        """Each commit is that of one task that is done, and was itself checked."""
        log = self.git("log", "--format=%H %(trailers:key=Moot-Task,valueonly)", f"main..{branch}")
        in_git = sorted(re.findall(r"(\w{40}) (req_\w+)", log))
        assert in_git == sorted((task.commit, task.request_id) for task in tasks if task.commit)
        assert len(in_git) == len(self.landed(branch))
        assert all(task.state == "done" for task in tasks if task.commit)
        assert not checked or {commit for commit, _ in in_git} <= set(self.lines("passed"))


def host_in(project, moot, name, **options):
    """A host whose own folder is a clone of the project's origin, or else a new repository."""
    machine = Machine(moot, name, **options)
    machine.env |= {"TASKS": str(project.tasks), "HOME": str(machine.folder)}
    origin = moot.folder / "origin.git"
    clone = Project(machine, "clone", clone_of=origin if origin.exists() else None)
    machine.folder = clone.folder
    return machine.start_host(), clone


def state_of_checkout(folder):
    """Every byte of a checkout's files, index, HEAD, stash and config."""
    own = [path for path in folder.rglob("*") if ".git" not in path.relative_to(folder).parts]
    names = ("index", "HEAD", "config", "refs/stash", "logs/refs/stash", "logs/HEAD")
    gits = [*(folder / ".git" / name for name in names), *folder.glob(".git/hooks/*")]
    return {str(path): path.is_file() and path.read_bytes() for path in [*own, *gits]}


def profile(name, *command):
    return f"[agents.{name}]\ncommand = {json.dumps(list(command))}\n"
