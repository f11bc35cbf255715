"""Commands that ask, answer and wait for answers."""

import time
from collections.abc import Sequence

from ...actors.base.text import one_line
from ...storage.errors import MootError
from ..output.exits import ExitCode
from ..output.printer import Json
from ..output.render import Row, delivery_text, format_time, notice_text, table, with_warning
from ..output.usage import warn_of_budget
from ..parser.arguments import ALL_PROJECTS, KEY, TIMEOUT, arg, flag, optional, usage_error
from ..parser.bodies import body_arguments, read_body
from ..parser.command import ADDITIVE, DESTRUCTIVE, READ_ONLY, command
from ..parser.context import Args, Cli
from .run_options import RUN_TIMEOUT, SESSION_OPTIONS, run_params
from .sending import FAILED, META, REVIVE, THREAD, meta_params

_COMMIT_SECONDS = 60
_WAIT_OPTIONS = (
    TIMEOUT,
    flag("--no-wait", help="print the request's id and return"),
    arg("--wait", nargs="+", metavar="ID", help="wait for requests that you made earlier"),
    flag("--any", help="with --wait: return at the first outcome"),
    arg("--cancel", metavar="ID", help="cancel a pending request of yours"),
)


@command.preapproved(
    "msg request",
    optional("target", "the session to ask"),
    *body_arguments(),
    *_WAIT_OPTIONS,
    THREAD,
    META,
    REVIVE,
    KEY,
    example='moot msg request reviewer "Is the migration safe?" --timeout 10m',
    tool=DESTRUCTIVE,
)
def request(cli: Cli, args: Args) -> int | None:
    """Ask a session, and block until it answers or cannot.

    `--wait ID...` or `--cancel ID` replaces TARGET.
    """
    if args.target is None or args.wait or args.cancel is not None:
        return _wait_or_cancel(cli, "a TARGET", is_new=args.target is not None)
    question = {"body": read_body(args), "thread_id": args.thread, **meta_params(args)}
    asked = cli.write("msg.request", to=args.target, revive=args.revive, key=args.key, **question)
    return _report_and_wait(cli, asked)


@command(
    "request",
    *body_arguments("task"),
    arg("--name", metavar="N", help="the child's name"),
    *SESSION_OPTIONS,
    RUN_TIMEOUT,
    *_WAIT_OPTIONS,
    THREAD,
    META,
    KEY,
    example='moot request "Review the login change" --agent codex',
    takes_command=True,
    tool=DESTRUCTIVE,
)
def delegate(cli: Cli, args: Args) -> int | None:
    """Start a headless child on a task, and block until it returns.

    The child runs `--agent PROFILE` or `-- COMMAND...`. `--wait ID...` or `--cancel ID` replaces
    TASK.
    """
    is_new = bool(args.agent or args.command)
    if not is_new or args.wait or args.cancel is not None:
        return _wait_or_cancel(cli, "--agent PROFILE, -- COMMAND", is_new=is_new)
    task = {"task": read_body(args, "task"), "thread_id": args.thread, **meta_params(args)}
    own = args.pick("name", "host", "run_timeout", "key", "acp", "worktree")
    asked = cli.write("request.delegate", **task, **own, **run_params(cli))
    warn_of_budget(cli.out, asked)
    exit = _report_and_wait(cli, asked)
    if args.worktree and exit == ExitCode.DONE:
        _wait_for_commit(cli, asked["session_id"])
    return exit


def _wait_for_commit(cli: Cli, session_id: str) -> None:
    """Wait for the child's run to end, which is when moot commits its work."""
    deadline = time.monotonic() + _COMMIT_SECONDS
    while (child := cli.call("session.show", session=session_id))["state"] == "working":
        if time.monotonic() > deadline:
            cli.out.note(f"Its work is committed to {child['branch']} when its run ends.")
            return
        time.sleep(0.05)
    cli.out.note(child.get("cause") or f"Its work is on the branch {child['branch']}.")


def _wait_or_cancel(cli: Cli, ways_to_ask: str, *, is_new: bool) -> int | None:
    """Carry out `--wait` or `--cancel` for requests that were made earlier."""
    args = cli.args
    if is_new or bool(args.wait) == (args.cancel is not None):
        raise usage_error(f"Give exactly one of: {ways_to_ask}, --wait, --cancel.")
    if args.wait:
        return _wait_for_outcomes(cli, args.wait, just_one=args.any)
    cli.out.show(cli.write("request.cancel", request_id=args.cancel), _format_outcome_line)
    return None


def _report_and_wait(cli: Cli, asked: Json) -> int | None:
    """Report a new request, and wait for its outcome unless `--no-wait` was given."""
    id: str = asked["request_id"]
    sentence = f"{id}: {delivery_text(asked['session'], asked['delivery'])}"
    if cli.args.no_wait:
        cli.out.show(asked, sentence)
        return None
    cli.out.note(sentence, request_id=id)
    return _wait_for_outcomes(cli, [id], just_one=True)


def _wait_for_outcomes(cli: Cli, ids: Sequence[str], *, just_one: bool) -> int:
    """Print one outcome for each request as it comes, and return the exit code.

    A deadlock ends the whole wait, because the caller has to answer somebody first.
    """
    waiting = list(dict.fromkeys(ids))
    unanswered = list(waiting)
    render = _format_outcome_line if len(waiting) > 1 else _format_outcome
    exit = ExitCode.DONE
    try:
        while waiting:
            result = cli.call("request.wait", request_ids=waiting, timeout=cli.time_left)
            outcomes: list[Json] = result["outcomes"]
            if not outcomes:
                if cli.out.json:
                    pending = [{"request_id": id, "status": "pending"} for id in waiting]
                    cli.out.show_all(pending, str)
                raise MootError("timeout", f"Timed out with no answer to {', '.join(waiting)}.")
            text, receipt = "\n".join(cli.out.show_all(outcomes, render)), result["receipt"]
            cli.mark_shown([(text, {"receipt": receipt})], receipt)
            for outcome in outcomes:
                waiting.remove(outcome["request_id"])
                if outcome["status"] != "pending":
                    unanswered.remove(outcome["request_id"])
                exit = max(exit, _exit_code(outcome))
            if just_one or any(o.get("notice", {}).get("reason") == "deadlock" for o in outcomes):
                break
    except MootError as error:
        if error.code not in ("timeout", "unreachable", "outcome-unknown"):
            raise
        raise MootError(error.code, f"{error} {_how_to_resume(unanswered)}") from None
    except KeyboardInterrupt:
        cli.out.note(_how_to_resume(unanswered))
        raise
    if cli.out.was_cut:
        cli.out.note(f"For the whole of it: moot msg request --wait {' '.join(ids)} --json")
    if unanswered:
        cli.out.note(_how_to_resume(unanswered), pending=unanswered)
    return exit


def _how_to_resume(ids: Sequence[str]) -> str:
    return f"To wait again: moot msg request --wait {' '.join(ids)}" if ids else ""


def _exit_code(outcome: Json) -> int:
    if "notice" in outcome or outcome.get("failed"):
        return ExitCode.NOTICE
    return ExitCode.DONE if outcome["status"] == "answered" else ExitCode.REFUSED


def _format_outcome(outcome: Json) -> str:
    if "answer" not in outcome:
        return _format_outcome_line(outcome)
    return "Failed: " * outcome.get("failed", False) + outcome["answer"].removesuffix("\n")


def _format_outcome_line(outcome: Json) -> str:
    if "notice" in outcome:
        return notice_text(outcome["notice"])
    if "answer" in outcome:
        how = "failed" if outcome.get("failed") else "answered"
        return f"{outcome['request_id']} {how}: {one_line(outcome['answer'].rstrip())}"
    return f"{outcome['request_id']} was cancelled."


@command.preapproved(
    "msg respond",
    arg("id", help="the request's id"),
    *body_arguments(),
    FAILED,
    META,
    KEY,
    example='moot msg respond req_1a54f0c2a9e00001 "Yes, it only adds a column"',
    tool=ADDITIVE,
)
def respond(cli: Cli, args: Args) -> None:
    """Answer a request that was put to you.

    With `--failed` you give the request up.
    """
    answer = {"body": read_body(args), "failed": args.failed, **meta_params(args)}
    sent = cli.write("msg.respond", request_id=args.id, key=args.key, **answer)
    answered = sent | {"request_id": args.id, "status": "answered"}
    cli.out.show(answered, with_warning(f"Answered {args.id}.", sent["delivery"]))


@command.preapproved(
    "msg requests",
    flag("--all", help="everyone's (operator only)"),
    ALL_PROJECTS,
    example="moot msg requests",
    tool=READ_ONLY,
)
def requests(cli: Cli, args: Args) -> None:
    """List your open requests, sent and received.

    With `--all` the operator sees everyone's.
    """
    result = cli.call("request.list", all=args.all, all_projects=args.all_projects)
    headings = ("REQUEST", "FROM", "TO", "ASKED", "STATUS", "TEXT")
    rows = map(_request_row, result["requests"])
    cli.out.show(result, table(headings, rows, "No open requests."))


def _request_row(request: Json) -> Row:
    asked, text = format_time(request["created_at"]), one_line(request["excerpt"], 50)
    status = ", ".join([request["status"], *request["notices"]])
    return request["id"], request["asker_name"], request["target_name"], asked, status, text
