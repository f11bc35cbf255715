"""A lead prepares a release with three workers. `make demo` runs this.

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
from typing import Any

Json = dict[str, Any]

TOPIC = "ship/v2/chat"
TASKS = {
    "writer": "Draft the changelog for v2.",
    "migrator": "Write the migration for v2.",
    "tester": "Run the tests of v2.",
}
CHORES = ["Translate the guide", "Rebuild the index", "Fetch the old logo", "Check the links"]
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
    """One chore always crashes, and one does so once."""
    page = sys.stdin.read()
    if "old logo" in page:
        sys.exit("404 Not Found")
    if "index" in page and "was tried before" not in page:
        sys.exit("Out of memory.")
    moot("session", "return", "Done.")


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

    heading("4. The chores go into a queue for the night. A crash costs a try, and no more.")
    show("queue", "create", "night", "--agent", "night-shift", "--workers", "2", "--attempts", "2")
    moot("queue", "add", "night", "--lines", "\n".join(CHORES))
    moot("queue", "wait", "night", "--timeout", "60s")
    show("queue", "show", "night")


def enter_home(home: str) -> None:
    """Becomes the session `lead` in a home with a profile for each worker."""
    for name in list(os.environ):
        if name.startswith("MOOT_"):
            del os.environ[name]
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
    with tempfile.TemporaryDirectory(prefix="moot-demo-") as home:
        enter_home(home)
        try:
            lead()
        finally:
            clean_up()


if __name__ == "__main__":
    roles = {"writer": writer, "migrator": migrator, "tester": tester, "night-shift": night_shift}
    (roles[sys.argv[1]] if sys.argv[1:] else main)()
