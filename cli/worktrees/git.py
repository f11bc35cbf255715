"""A wrapper of the `git` program, configured so that no file in a worktree can make it run code."""

import fcntl
import os
import re
import shutil
import subprocess
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager

from attrs import evolve, frozen

from ...actors.base.text import one_line

_MIN_VERSION = (2, 38)  # the first whose `merge-tree` can write a tree

# These would aim git at another repository, index or store of objects.
DISCOVERY_VARIABLES = frozenset({
    "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_COMMON_DIR", "GIT_DIR", "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_NAMESPACE", "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX", "GIT_SHALLOW_FILE", "GIT_WORK_TREE",
})  # fmt: skip

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.fsync=objects,reference",  # a commit that is recorded as landed must outlast a power cut
    "core.ignoreStat=false",
    "core.quotePath=false",
    "core.safecrlf=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "gc.auto=0",
    "i18n.commitEncoding=UTF-8",
    "maintenance.auto=false",
    "submodule.recurse=false",
)
_VARIABLES = {"GIT_LITERAL_PATHSPECS": "1", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
_TIMEOUT_SECONDS = 900
_ERROR_LINE_CHARACTERS = 400
_OUTPUT_CHARACTERS = 4000
_ERROR_LINE = re.compile(r"^(?:fatal|error): .*", re.MULTILINE)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")


class GitError(Exception):
    """A failure of git. The message is one sentence that is safe for viewers and alerts.

    `output` is what the command printed, where a remote's hook or a filter may have put a secret.
    """

    def __init__(self, sentence: str, output: str = "") -> None:
        super().__init__(sentence)
        self.output = output


@frozen
class Git:
    """A callable that runs git in one folder, with fixed options and variables.

    Each git process inherits the descriptors in `locks`. So if moot is killed, the next job waits
    until that process has finished.
    """

    program: str
    folder: str
    env: Mapping[str, str]
    options: Sequence[str] = ()
    locks: Sequence[int] = ()

    @classmethod
    def in_folder(cls, folder: str, variables: Mapping[str, str]) -> "Git":
        """Find git on the PATH, and return a `Git` for `folder` with moot's safe settings."""
        # A relative entry would find git, or a filter such as git-lfs, among an agent's files.
        entries = variables.get("PATH", os.defpath).split(os.pathsep)
        path = os.pathsep.join(filter(os.path.isabs, entries))
        if not (program := shutil.which("git", path=path)):
            raise GitError("git is not on the PATH, and worktrees need it.")
        env = {name: value for name, value in variables.items() if name not in DISCOVERY_VARIABLES}
        return cls(program, folder, env | _VARIABLES | {"PATH": path}).with_config(_SETTINGS)

    def with_config(self, settings: Iterable[str]) -> "Git":
        """Return a copy that also has these settings, each of the form NAME=VALUE."""
        return self.with_options(*(word for setting in settings for word in ("-c", setting)))

    def with_options(self, *options: str) -> "Git":
        return evolve(self, options=(*self.options, *options))

    def with_env(self, **variables: str) -> "Git":
        return evolve(self, env={**self.env, **variables})

    def __call__(self, *arguments: str, input: str = "") -> str:
        """Run a command that must succeed, and return its output without the last newline."""
        return self.run(*arguments, input=input, codes=(0,))[1]

    def listing(self, *arguments: str) -> list[str]:
        """Run a command whose output is NUL-separated, and return the items."""
        return list(filter(None, self(*arguments).split("\0")))

    def run(
        self, *arguments: str, input: str = "", codes: Sequence[int] = (0, 1)
    ) -> tuple[int, str]:
        """Run a command, and return its exit code and output. Raise on a code not in `codes`."""
        with self.spawn(*arguments) as process:
            try:
                output, stderr = process.communicate(os.fsencode(input), _TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                process.terminate()
                raise GitError(f"`git {arguments[0]}` took over 15 minutes.") from None
        if process.returncode not in codes:
            raise _build_error(arguments[0], process.returncode, stderr.decode(errors="replace"))
        return process.returncode, os.fsdecode(output).removesuffix("\n")

    def check_version(self) -> None:
        """Raise `GitError` if git is too old for moot's worktrees."""
        text = self("version")
        if tuple(map(int, re.findall(r"\d+", text)[:2])) < _MIN_VERSION:
            needed = ".".join(map(str, _MIN_VERSION))
            raise GitError(f"Worktrees need git {needed} or later, and this is {text}.")

    def spawn(self, *arguments: str) -> subprocess.Popen[bytes]:
        """Start a command with no terminal, so that it cannot prompt for a password."""
        return subprocess.Popen(
            [self.program, *self.options, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=self.folder,
            env=self.env,
            pass_fds=self.locks,
            start_new_session=True,
        )


def _build_error(command: str, code: int, output: str) -> GitError:
    """Build a `GitError` from the last `fatal:` or `error:` line, which is git's own."""
    output = _URL_CREDENTIALS.sub("", output.replace("\0", "")).strip()
    error_line = (_ERROR_LINE.findall(output) or [f"exit code {code}"])[-1]
    why = one_line(error_line, _ERROR_LINE_CHARACTERS).rstrip(".")
    more = "" if output == error_line else output[-_OUTPUT_CHARACTERS:]
    return GitError(f"`git {command}` failed: {why}.", more)


@contextmanager
def lock_folder(folder: str) -> Generator[int]:
    """Lock the folder itself with an exclusive `flock`, and yield the descriptor."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # a background child of git may share it
        os.close(descriptor)
