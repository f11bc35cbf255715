"""How `moot run` and `moot attach` get a run going: in this terminal, or in tmux."""

import time
import uuid
from collections.abc import Callable
from typing import TypeVar

from ....actors.base.text import shell_word
from ....storage.errors import MootError
from ...output.usage import warn_of_budget
from ...parser.context import Cli
from ...spawning.folder import Json, RunFolder
from ...spawning.spec import RunSpec
from ...spawning.variable_rules import session_environment
from .runner import TerminalRunner

T = TypeVar("T")

_START_SECONDS = 60
_POLL_SECONDS = 0.03


def run_here(cli: Cli, params: Json) -> int:
    """Open a run with this process as its runner, and return its exit code."""
    home, run_id = cli.endpoint.home, str(uuid.uuid4())
    cli.connect()
    folder = RunFolder.of(home, run_id)
    lock = folder.take_lock()
    try:
        session = cli.write("run.open", **params, run_id=run_id)
    except MootError:
        folder.remove()
        raise
    spec = _wait_for_spec(cli, session, folder.read_spec)
    cli.close()
    warn_of_budget(cli.out, session)
    if params.get("unique"):
        cli.out.note(f"moot: this session is {session['name']}.")
    if branch := session.get("branch"):
        cli.out.note(f"moot: it works in {spec.cwd}, on the branch {branch}.")
    identity = (session["id"], session["name"], session["token"])
    environment = session_environment(home, cli.endpoint.url, *identity)
    runner = TerminalRunner(folder, spec, environment)
    record = runner.run(lock)
    if runner.was_stopped:
        cli.out.note(f"moot: {session['name']} was stopped.")
    elif record.get("conversation_lost"):
        cli.out.note(f"moot: {record['cause']}.")
        _wait_for(lambda: not _fetch_session(cli, session).get("conversation"), session)
        return run_here(cli, {"name": session["name"]})
    elif not record.get("started", True):
        raise MootError("failed-start", f"{session['name']}: {record['cause']}.")
    return record["code"]


def run_detached(cli: Cli, params: Json) -> Json:
    """Open a run in tmux, and return the session once its command has started or finished."""
    opened = cli.write("run.open", **params, here=True)
    warn_of_budget(cli.out, opened)

    def started() -> Json | None:
        is_live = live_spec(cli, opened["id"])
        session = _fetch_session(cli, opened)
        if is_live or session["reason"] == "finished":
            return session
        return _raise_if_not_running(session)

    return _wait_for(started, opened)


def spec_to_attach(cli: Cli, session: Json) -> RunSpec:
    """Return the spec of the session's live run. Resume a stopped session first."""
    if not live_spec(cli, session["id"]):
        try:
            cli.write("run.open", name=session["name"], here=True)
        except MootError as error:
            if error.code != "already-running":
                raise
    return _wait_for_spec(cli, session, lambda: live_spec(cli, session["id"]))


def live_spec(cli: Cli, session_id: str) -> RunSpec | None:
    """Return the specification of the session's started, unfinished run here, or None."""
    for folder in RunFolder.all(cli.endpoint.home):
        spec = folder.read_spec()
        is_live = folder.read("group") and not folder.read("exit")
        if spec and spec.session_id == session_id and is_live:
            return spec
    return None


def _fetch_session(cli: Cli, session: Json) -> Json:
    return cli.call("session.show", session=session["id"])


def _wait_for_spec(cli: Cli, session: Json, find: Callable[[], RunSpec | None]) -> RunSpec:
    return _wait_for(lambda: find() or _raise_if_not_running(_fetch_session(cli, session)), session)


def _raise_if_not_running(session: Json) -> None:
    if session["state"] == "ended" or (
        session["state"] == "awaiting" and session.get("wake_failures")
    ):
        cause = session.get("cause") or session["reason"]
        advice = f"See `moot session logs {shell_word(session['name'])}`."
        raise MootError("failed-start", f"{session['name']} is not running: {cause}. {advice}")


def _wait_for(find: Callable[[], T | None], session: Json) -> T:
    """Poll `find` until it returns something, or raise that the session has not started."""
    deadline = time.monotonic() + _START_SECONDS
    while not (found := find()):
        if time.monotonic() > deadline:
            problem = f"{session['name']} has not started within {_START_SECONDS} s."
            advice = f"See `moot session show {shell_word(session['name'])}`."
            raise MootError("timeout", f"{problem} {advice}")
        time.sleep(_POLL_SECONDS)
    return found
