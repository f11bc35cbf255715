"""Every command, in text and in JSON, over a fleet whose every text field is hostile.

A command that is in no scene gets a command line that is derived from its declaration.
"""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.actors import MootError
from moot.cli.commands.catalogue import all_commands
from moot.cli.dispatch import run
from moot.cli.parser.arguments import not_empty
from tests.support.repositories import git
from tests.support.waiting import eventually

from .hostile import EVERY_TRICK, SLY_NAME, assert_inert, texts

BAD = EVERY_TRICK
TOPIC = "x</a;'b'|`c`"

# These print nobody's text, or have a screen or a protocol of their own, with tests of their own.
ELSEWHERE = {
    *("run", "attach", "browse", "web", "mcp", "hook", "hooks install", "hooks remove", "primer"),
    *("completion", "backup", "restore", "storage move", "host"),
    *(f"daemon {verb}" for verb in ("start", "run", "stop", "restart", "reload", "status")),
    *("daemon install", "daemon uninstall"),
}

REFUSALS = {
    "": ["TEXT"],
    "msg send": ["TEXT", "hello"],
    "msg pub": ["-t", "TEXT", "hello"],
    "msg respond": ["id", "--file", "TEXT"],
    "msg show": ["TEXT"],
    "msg inbox": ["--timeout", "TEXT"],
    "msg topics": ["--system=TEXT"],
    "msg list": ["--as", "TEXT"],
    "session new": ["TEXT"],
    "request": ["task", "--agent", "nonesuch", "--cwd", "TEXT"],
    "room join": ["hall", "--notify", "TEXT"],
    "room post": ["TEXT", "hello"],
}


class Terminal:
    """Runs commands in this process, which is quick, and judges all that they print."""

    def __init__(self, shell, capture, monkeypatch, mode):
        self.ran = set()
        self.client = shell.client
        self._capture = capture
        self._is_json = mode == "json"
        monkeypatch.setattr(os, "environ", shell.env | {"MOOT_AGENT_MODE": "0"})
        monkeypatch.chdir(shell.folder)

    def __call__(self, command, *args, by="", code=0, is_bare=False):
        """Output that `is_bare` is one text alone, among no headers that it could pass for."""
        self.ran.add(command)
        flags = ["--as", by] * bool(by) + ["--json"] * self._is_json
        exit = run([*command.split(), *flags, *args])
        out, err = (printed.decode() for printed in self._capture.readouterr())
        assert code in (exit, None), (out, err)
        assert_inert(out.replace("\n", " ") if is_bare else out)
        assert_inert(err)
        if self._is_json:
            self.values = [json.loads(line) for line in (out + err).splitlines()]
        return out + err

    def shows(self, command, *args, **options):
        """Also checks that the hostile text is there: escaped in text, and unchanged in JSON."""
        output = self(command, *args, **options)
        if self._is_json:
            assert json.dumps(BAD[:100])[1:-1] in json.dumps(self.values), output
        else:
            assert r"x\x1b[2J" in output


@pytest.fixture(params=["text", "json"])
def terminal(request, moot, capfdbinary, monkeypatch):
    moot.configure(f"[jail]\ntrusted_authors = [{json.dumps(BAD)}]")
    moot("daemon", "start")
    return Terminal(moot, capfdbinary, monkeypatch, request.param)


def talk(terminal, operator):
    options = ("--thread", BAD, "--reply-to", TOPIC)
    terminal("session new", SLY_NAME, "--title", BAD)
    terminal("session new", "ann", "--parent", SLY_NAME, "--prompt", BAD)
    terminal.shows("msg pub", "-t", TOPIC, BAD, *options, by=SLY_NAME)
    terminal("msg pub", "-t", TOPIC, "--lines", BAD, by=SLY_NAME)
    terminal.shows("msg send", "ann", BAD, *options, by=SLY_NAME)
    terminal.shows("msg send", "--parent", BAD, by="ann")
    terminal("msg send", "--children", BAD, by=SLY_NAME)
    terminal("interrupt", SLY_NAME, BAD)
    terminal.shows("msg sub", "-t", TOPIC)
    terminal.shows("msg inbox", by="ann")
    terminal.shows("msg list", "ann")
    terminal.shows("msg list", "ann", "--wide")
    terminal.shows("msg show", operator.read(TOPIC).messages[0].id)
    terminal.shows("msg search", "pwned")
    terminal("msg ack", "-t", TOPIC)
    terminal("msg topics", "--system")


def ask(terminal, operator):
    terminal("msg request", SLY_NAME, BAD, "--no-wait", by="ann")
    terminal("msg request", "ann", BAD, "--no-wait", by=SLY_NAME)
    first, second = (request.id for request in operator.requests(all=True).requests)
    terminal.shows("msg requests", "--all")
    terminal("msg respond", second, BAD, by="ann")
    terminal("msg request", "--cancel", first, by="ann")
    terminal.shows("msg request", "--wait", second, by=SLY_NAME, is_bare=True)


def meet(terminal, operator):
    terminal("room create", SLY_NAME, "--topic", BAD)
    terminal("room join", SLY_NAME, by=SLY_NAME)
    terminal("room join", SLY_NAME, by="ann")
    terminal("room post", SLY_NAME, f"@{SLY_NAME} @{BAD}")
    terminal("room context append", SLY_NAME, BAD, by=SLY_NAME)
    terminal("room context edit", SLY_NAME, "--search", BAD, "--replace", BAD * 2)
    terminal.shows("room context show", SLY_NAME)
    terminal.shows("room read", SLY_NAME)
    terminal.shows("room list")
    terminal.shows("rooms", "--wide")
    terminal.shows("page", "--no-advance", by="ann")
    terminal.shows("page arm", by="ann")
    terminal("room leave", SLY_NAME, by="ann")


def notify(terminal, operator):
    terminal("msg notify", SLY_NAME, BAD, "--source", "pr", "--author", SLY_NAME, "--thread", BAD)
    [jailed] = operator.jailed().jailed
    terminal("msg jail list")
    terminal.shows("msg jail show", jailed.id)
    terminal("msg jail release", jailed.id)
    terminal("msg jail reject", operator.notify(SLY_NAME, BAD, "pr", author=SLY_NAME).id)
    terminal.shows("page", SLY_NAME)


def queue_up(terminal, operator):
    terminal("queue create", "night", "--attempts", "1")
    terminal("queue join", "night", by=SLY_NAME)
    terminal("queue leave", "night", by=SLY_NAME)
    terminal("queue add", "night", BAD, by=SLY_NAME)
    terminal("queue add", "night", BAD)
    terminal.shows("queue take", "night", by="ann")
    held = operator.queue("night").tasks[0].request_id
    terminal("queue retry", held, code=None)
    terminal("msg respond", held, BAD, by="ann")
    terminal.shows("queue show", "night", "--full")
    terminal("queue list")
    terminal("queue wait", "night", "--timeout", "1ms", code=None)
    terminal("queue delete", "night")
    terminal("msg send", "ann", BAD, "--in", "1h")
    terminal.shows("msg scheduled")


def code(terminal, operator):
    git(".", "init", "--quiet", "repository")
    git("repository", "commit", "--quiet", "--allow-empty", "--message", "Start")
    work = 'printf %s "$0" > "$(printf %s "$0" | tr -d / | head -c 200)"; moot session return "$0"'
    check = "! cat ./*"
    flags = ("--cwd", "repository", "--attempts", "1", "--check", check)
    terminal("queue create", "coding", *flags, "--", "sh", "-c", work, BAD)
    terminal("queue add", "coding", BAD)
    terminal("queue wait", "coding", code=4)
    terminal.shows("queue show", "coding", "--full")
    terminal("queue diff", "coding", "1", "--brief", is_bare=True)
    terminal("queue set", "coding", "--title", BAD, "--setup", "true")
    terminal("queue cancel", "coding", "1")
    terminal("queue move", "coding", "repository")


def oversee(terminal, _):
    ann = terminal.client("ann")
    terminal("session watch", SLY_NAME, by="ann")
    for verdict in (["approve"], ["deny", BAD]):
        request_id = ann.ask_approval(BAD[:100], json.dumps({BAD: BAD})).request_id
        terminal("approvals")
        terminal("status")
        terminal(verdict[0], request_id, *verdict[1:])
    terminal("alerts test", code=None)
    terminal("prune", "--older-than", "1ms", "--dry-run")
    terminal("room delete", SLY_NAME)


def divide(terminal, _):
    terminal("project init", "shop")
    terminal("project list")
    terminal("project remove", "shop")


def let_in(terminal, _):
    terminal("token create", BAD, "--role", "viewer", code=1)
    terminal("token create", "ci", "--role", "notifier")
    terminal("token list")
    terminal("token revoke", "ci")
    terminal("token rotate", "job")


def spread(terminal, operator):
    itself = {"name": "gpu", "machine": "a" * 32, "hostname": BAD[:100], "agents": [BAD[:100]]}
    operator.call("host.attend", itself)
    terminal.shows("hosts")
    terminal("session new", "far", "--host", "gpu", "--agent", "nonesuch", code=1)
    terminal("hosts remove", "gpu")


def work(terminal, operator):
    os.mkdir(folder := BAD.replace("/", "")[:200])
    command = ("--", "sh", "-c", 'printf %s "$0"; printf %s "$0" >&2; exit 3', BAD)
    terminal("request", BAD, "--name", "job", "--title", BAD, "--cwd", folder, *command, code=4)
    eventually(lambda: operator.logs("job").text)
    terminal.shows("session logs", "job", is_bare=True)
    terminal.shows("session show", "job")
    terminal("session set-state", SLY_NAME, "awaiting", "--error", BAD)
    terminal("session budget", SLY_NAME, "0usd")
    terminal("session budget", SLY_NAME, "none")
    terminal("queue budget", operator.create_queue(SLY_NAME).name, "5usd")
    terminal("session list")
    terminal("status", "--all")
    terminal("msg sub", "-t", "_system.status")
    terminal("doctor", code=None)
    terminal("config show")
    terminal("session return", BAD, by="ann")
    terminal("session stop", SLY_NAME)
    terminal("session resume", SLY_NAME, BAD)
    terminal("session kill", SLY_NAME)
    terminal("msg send", SLY_NAME, BAD)
    terminal("msg sub", "-t", "silent", "--wait", "--from", SLY_NAME, code=4)
    terminal("session delete", SLY_NAME)
    terminal("export")


def run_the_rest(terminal, operator):
    """Run each remaining command on a session, room or queue with a hostile name and content."""
    name = SLY_NAME
    terminal("session new", name, "--title", BAD)
    operator.create_room(name, topic=BAD)
    terminal("room context append", name, BAD, by=name)
    terminal("queue add", name, BAD, by=name)
    message = terminal.client(name).post(name, BAD)
    values = {"session": name, "target": name, "name": name, "id": message.id}
    for command in all_commands().values():
        if command.name not in terminal.ran | ELSEWHERE:
            words = []
            for a in command.arguments:
                if a.is_positional or a.is_required:
                    text = values.get(a.name, BAD) if a.convert in (str, not_empty) else "1"
                    words += [] if a.is_positional else [a.names[0]]
                    words.append(a.choices[0] if a.choices else text)
            terminal(command.name, *words)  # If it is refused, add it to a scene.


def test_no_text_drives_the_terminal_or_forges_a_header_in_any_command(terminal, moot):
    for scene in (talk, ask, meet, notify, queue_up, oversee, work, divide, spread, let_in, code):
        scene(terminal, moot.client())
    run_the_rest(terminal, moot.client())
    assert terminal.ran == all_commands().keys() - ELSEWHERE
    assert not list(moot.folder.rglob("pwned"))


def test_no_argument_drives_the_terminal_through_an_error(terminal):
    @given(texts, st.sampled_from(sorted(REFUSALS)))
    def refused(text, command):
        words = [word.replace("TEXT", f"x{text}\x1b") for word in REFUSALS[command]]
        output = terminal(command, *words, code=None)
        assert len(output.splitlines()) == 1
        assert output.startswith(("moot: ", '{"error":')), output

    refused()


@pytest.mark.parametrize("name", ["moot (automated)", "ci (automated)", "bob  in ship/api"])
async def test_no_session_may_have_a_name_that_forges_part_of_a_header(runtime, name):
    with pytest.raises(MootError) as refusal:
        await runtime.new_session(name)
    assert refusal.value.code in ("forbidden", "invalid")
