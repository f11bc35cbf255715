"""How `moot run` and `moot attach` get a run going: in this terminal, or in tmux."""

import time
import uuid
from collections.abc import Callable
from typing import TypeVar

from ....actors.base.text import shell_word
from ....storage.errors import MootError
from ...output.usage import warn_of_budget
from ...parser.context import Cli
from ...runs.environment import environment_of
from ...runs.folder import Json, RunFolder
from ...runs.spec import RunSpec
from .runner import TerminalRunner

T = TypeVar("T")

_START_SECONDS = 60
_POLL_SECONDS = 0.03


def run_here(cli: Cli, params: Json) -> int:
    """Hosts the run in this process, and returns its exit code."""
    home, run_id = cli.endpoint.home, str(uuid.uuid4())
    cli.connect()
    folder = RunFolder.of(home, run_id)
    lock = folder.take_lock()
    try:
        session = cli.write("run.open", **params, run_id=run_id)
    except MootError:
        folder.remove()
        raise
    spec = _wait_for(lambda: folder.read_spec() or _refuse_if_failed(cli, session), session)
    cli.close()
    warn_of_budget(cli.out, session)
    if params.get("unique"):
        cli.out.note(f"moot: this session is {session['name']}.")
    if branch := session.get("branch"):
        cli.out.note(f"moot: it works in {spec.cwd}, on the branch {branch}.")
    identity = (session["id"], session["name"], session["token"])
    environment = environment_of(home, cli.endpoint.url, *identity)
    host = TerminalRunner(folder, spec, environment)
    record = host.run(lock)
    if host.was_stopped:
        cli.out.note(f"moot: {session['name']} was stopped.")
    elif record.get("conversation_lost"):
        cli.out.note(f"moot: {record['cause']}.")
        _wait_for(lambda: _once_it_has_no_conversation(cli, session), session)
        return run_here(cli, {"name": session["name"]})
    elif not record.get("started", True):
        raise MootError("failed-start", f"{session['name']}: {record['cause']}.")
    return record["code"]


def run_detached(cli: Cli, params: Json) -> Json:
    """Returns the session once its command has started, or has already come and gone."""
    opened = cli.write("run.open", **params, here=True)
    warn_of_budget(cli.out, opened)

    def started() -> Json | None:
        is_live = live_spec(cli, opened["id"])
        session = cli.call("session.show", session=opened["id"])
        if is_live or session["reason"] == "finished":
            return session
        return _refuse_if_not_running(session)

    return _wait_for(started, opened)


def spec_to_attach(cli: Cli, session: Json) -> RunSpec:
    """The spec of the session's live run. A stopped session is resumed first."""
    if not live_spec(cli, session["id"]):
        try:
            cli.write("run.open", name=session["name"], here=True)
        except MootError as error:
            if error.code != "already-running":
                raise
    return _wait_for(
        lambda: live_spec(cli, session["id"]) or _refuse_if_failed(cli, session), session
    )


def live_spec(cli: Cli, session_id: str) -> RunSpec | None:
    for folder in RunFolder.all(cli.endpoint.home):
        spec = folder.read_spec()
        is_live = folder.read("group") and not folder.read("exit")
        if spec and spec.session_id == session_id and is_live:
            return spec
    return None


def _once_it_has_no_conversation(cli: Cli, session: Json) -> Json | None:
    now = cli.call("session.show", session=session["id"])
    return None if now.get("conversation") else now


def _refuse_if_failed(cli: Cli, session: Json) -> None:
    _refuse_if_not_running(cli.call("session.show", session=session["id"]))


def _refuse_if_not_running(now: Json) -> None:
    if now["state"] == "ended" or (now["state"] == "awaiting" and now.get("wake_failures")):
        raise MootError(
            "failed-start",
            f"{now['name']} is not running: {now.get('cause') or now['reason']}. "
            f"See `moot session logs {shell_word(now['name'])}`.",
        )


def _wait_for(find: Callable[[], T | None], session: Json) -> T:
    deadline = time.monotonic() + _START_SECONDS
    while not (found := find()):
        if time.monotonic() > deadline:
            raise MootError(
                "timeout",
                f"{session['name']} has not started within {_START_SECONDS} s. "
                f"See `moot session show {shell_word(session['name'])}`.",
            )
        time.sleep(_POLL_SECONDS)
    return found
