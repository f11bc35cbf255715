"""A lead prepares a release with three workers, and a queue codes for a night. See `make demo`.

This process plays the lead. Each worker is this file again, started by moot in a process of its
own. All of them talk through the `moot` command, as real agents do, in a home that is thrown away.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import Any

Json = dict[str, Any]

TOPIC = "ship/v2/chat"
TASKS = {
    "writer": "Draft the changelog for v2.",
    "migrator": "Write the migration for v2.",
    "tester": "Run the tests of v2.",
}
CHORES = ["Add a tax rate", "Add a currency", "Round the total", "Fetch the old logo"]
CHECK = "python3 test_shop.py"
SHOP = {
    "shop.py": "def total(prices):\n    return sum(prices)\n",
    "settings.py": 'NAME = "shop"\n',
    "test_shop.py": "import settings, shop\nassert shop.total([1.25, 2]) == 3.25\n",
}
NOTICE = 4  # the exit code of a wait that moot ended because no answer can come


def run(*words: str) -> str:
    done = subprocess.run(["moot", *words], stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode not in (0, NOTICE):
        sys.exit(f"moot {shlex.join(words)} failed: {done.stderr.decode()}")
    return done.stdout.decode()


def moot(*words: str) -> list[Json]:
    """Runs a command, and returns its lines of JSON."""
    return [json.loads(line) for line in run("--json", *words).splitlines()]


# The workers. A real one would be a model, reading its Page from standard input.


def post(text: str) -> None:
    [kickoff] = moot("msg", "sub", "-t", TOPIC, "--all", "--limit", "1")
    moot("msg", "pub", "-t", TOPIC, "--thread", kickoff["id"], text)


def writer() -> None:
    post("The changelog has 14 entries.")
    moot("msg", "send", "--parent", "--no-reply", "Two entries break the API; tell the users.")
    moot("session", "return", "The changelog is drafted.")


def migrator() -> None:
    [outcome] = moot("msg", "request", "lead", "May I drop the column legacy_id?")
    post(f"The lead says: {outcome['answer']}")
    moot("session", "return", "The migration is written, and keeps legacy_id.")


def tester() -> None:
    [me] = moot("session", "show")
    if me["runs"] == 1:
        sys.exit("Out of memory.")
    post("Green on the second try.")
    moot("session", "return", "All 212 tests pass.")


def night_shift() -> None:
    """Two chores change the same lines, one breaks the test at first, and one cannot be done."""
    page, settings = sys.stdin.read(), Path("settings.py")
    if "old logo" in page:
        moot("session", "return", "--failed", "The old logo is in no archive that I can reach.")
    elif "conflicts with yours" in page:
        lines = settings.read_text().splitlines(keepends=True)
        settings.write_text("".join(line for line in lines if line[0] not in "<=>"))
        moot("session", "return", "Added it beside the other new setting.")
    elif "Round" in page:
        digits = 2 if "AssertionError" in page else 0
        Path("shop.py").write_text(f"def total(prices):\n    return round(sum(prices), {digits})\n")
        moot("session", "return", "The total is rounded, and all tests pass.")
    else:
        setting = "TAX = 0.2" if "tax" in page else 'CURRENCY = "EUR"'
        settings.write_text(f"{settings.read_text()}{setting}\n")
        moot("session", "return", "Added it to the settings.")


# The lead.


def heading(text: str) -> None:
    print(f"\n{text}\n")


def say(who: str, text: str) -> None:
    print(f"  {who:>8}  {text}", flush=True)


def show(*words: str) -> None:
    print(f"  $ moot {shlex.join(words)}")
    print(textwrap.indent(run(*words), "  "))


def delegate(name: str, task: str) -> str:
    [asked] = moot("request", task, "--name", name, "--agent", name, "--no-wait")
    say("lead", f"to {name}: {task}")
    return str(asked["request_id"])


def answer_question(notice: Json) -> None:
    question = notice["request"]
    say(question["sender_name"], f"asks: {question['body']}")
    say("moot", f"ends the lead's wait, which has become a cycle: {' -> '.join(notice['cycle'])}")
    answer = "No, keep it until v3."
    moot("msg", "respond", question["request_id"], answer)
    say("lead", f"to {question['sender_name']}: {answer}")


def revive(notice: Json) -> None:
    name = notice["session"]
    say("moot", f"tells the lead: {notice['detail']}")
    advice = "Try again with fewer processes."
    moot("msg", "send", name, "--revive", advice)
    say("lead", f"revives {name}: {advice}")


def gather(pending: dict[str, str]) -> None:
    remedies = {"deadlock": answer_question, "exited": revive}
    while pending:
        for outcome in moot("msg", "request", "--any", "--timeout", "60s", "--wait", *pending):
            if notice := outcome.get("notice"):
                remedies[notice["reason"]](notice)
            else:
                say(pending.pop(outcome["request_id"]), f"answers: {outcome['answer']}")


def lead() -> None:
    heading("1. The lead opens a thread and delegates. moot starts a process for each worker.")
    [kickoff] = moot("msg", "pub", "-t", TOPIC, "We ship v2 today. Report in this thread.")
    say("lead", f"in {TOPIC}: {kickoff['body']}")
    pending = {delegate(name, task): name for name, task in TASKS.items()}

    heading("2. It waits for all three. Every wait ends with an answer or a reason.")
    gather(pending)

    heading("3. Everything that was said is on disk.")
    show("msg", "sub", "-t", TOPIC, "--thread", kickoff["id"], "--ack")
    show("msg", "inbox", "--ack")
    show("session", "list")


def git(*words: str) -> None:
    identity = ["-c", "user.name=Demo", "-c", "user.email=demo@example.com"]
    settings = [*identity, "-c", "commit.gpgSign=false", "-c", "core.hooksPath=/dev/null"]
    subprocess.run(["git", *settings, *words], check=True, capture_output=True)


def night(repository: Path) -> None:
    """You hand in a night of coding, as the operator."""
    del os.environ["MOOT_SESSION_NAME"]
    repository.mkdir()
    os.chdir(repository)
    for name, text in SHOP.items():
        Path(name).write_text(text)
    git("init", "--initial-branch", "main")
    git("add", ".")
    git("commit", "--message", "Start the shop")
    Path("tasks.txt").write_text("\n".join(CHORES))

    heading("4. In the evening, the chores go into a queue. Each gets a git worktree.")
    show("queue", "create", "night", "--agent", "night-shift", "--check", CHECK)
    show("queue", "add", "night", "--lines", "--file", "tasks.txt")
    moot("queue", "wait", "night", "--timeout", "60s")

    heading("5. In the morning, a conflict and a failed check have been repaired, and have landed.")
    show("queue", "show", "night")
    show("queue", "diff", "night")


def enter_home(scratch: str) -> None:
    """Becomes the session `lead` in a home with a profile for each worker."""
    for name in list(os.environ):
        if name.startswith(("MOOT_", "GIT_")):
            del os.environ[name]
    os.mkdir(home := os.path.join(scratch, "home"))
    os.environ["XDG_DATA_HOME"] = scratch  # where worktrees go
    os.environ.update(MOOT_HOME=home, MOOT_SESSION_NAME="lead", MOOT_AGENT_MODE="0")
    with open(os.path.join(home, "config.toml"), "w", encoding="utf-8") as config:
        for name in [*TASKS, "night-shift"]:
            command = json.dumps(
                [sys.executable, os.path.abspath(__file__), name], ensure_ascii=False
            )
            print(f"[agents.{name}]\ncommand = {command}", file=config)


def clean_up() -> None:
    operator = {"PATH": os.environ["PATH"], "MOOT_HOME": os.environ["MOOT_HOME"]}
    kills = [["session", "kill", name] for name in TASKS]
    for words in [*kills, ["queue", "delete", "night"], ["daemon", "stop"]]:
        subprocess.run(["moot", *words], env=operator, capture_output=True)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="moot-demo-") as scratch:
        enter_home(scratch)
        try:
            lead()
            night(Path(scratch, "shop"))
        finally:
            clean_up()


if __name__ == "__main__":
    roles = {"writer": writer, "migrator": migrator, "tester": tester, "night-shift": night_shift}
    (roles[sys.argv[1]] if sys.argv[1:] else main)()
