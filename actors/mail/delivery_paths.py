"""How a direct message will reach its reader, and what to tell the sender if it will not."""

from math import ceil
from typing import Literal

from attrs import frozen

from ...storage.project_names import MarkedText, in_text
from ...storage.records import Run, Session
from ...storage.store import Store
from ..base.validation import in_command
from ..sessions.lifecycle import ENDING
from ..sessions.transaction_context import Context
from ..supervisor.blockers import over_budget

Path = Literal["pager", "terminal", "wake", "next-read", "revive", "stored", "quiet"]


@frozen
class Delivery:
    """`warning` is there when nothing is going to read the message."""

    path: Path
    warning: MarkedText = ""


PAST_HOP_LIMIT = Delivery(
    "quiet",
    "The loop guard stored it without waking anyone: agents have woken each other more than "
    "[wake] max_hops times in a row. Stop here; the operator has been told.",
)
_WAITING_IN_LINE = (
    "Its parent has [sessions] max_running children running, so it starts only when one of them "
    "rests. `moot session stop` makes room."
)


def warn_of_delay(store: Store, context: Context, target: Session, delivery: Delivery) -> Delivery:
    """Return the delivery with a warning if something will delay the target's wake."""
    path = delivery.path
    may_start = path in ("wake", "revive")
    if may_start and (stop := store.meters.spent_above(target) or target.budget_stop):
        return Delivery(path, over_budget("session", target.name, stop).detail)
    if target.unreachable and path in ("wake", "terminal", "next-read"):
        warning = f"{in_text(target.name)} cannot be reached for now: {target.unreachable}."
        return Delivery(path, warning)
    if path == "wake" and target.retry_at:
        delay = max(1, ceil(target.retry_at - store.wall_time))
        failed = f"The last run of {in_text(target.name)} failed"
        resume = f"`moot session resume {in_command(target.name)}` tries now."
        return Delivery(path, f"{failed}, so moot tries again only in {delay} s. {resume}")
    if path == "wake" and context.must_wait_in_line(store, target):
        return Delivery(path, _WAITING_IN_LINE)
    return delivery


def plan_delivery(
    target: Session, run: Run | None, *, listening: bool, startable: bool, quiet: bool, revive: bool
) -> Delivery:
    """Predict for the sender how a message will arrive. The wake itself is decided later."""
    name = in_command(target.name)
    if is_over(target, run):
        if revive and not quiet and startable and target.mode != "interactive":
            return Delivery("revive")
        return Delivery("quiet" if quiet else "stored", _ended_warning(target, run, startable))
    if quiet:
        return Delivery("quiet")
    if listening:
        return Delivery("pager")
    if run:
        return Delivery("terminal" if target.mode == "interactive" else "next-read")
    if target.state != "awaiting":
        return Delivery("next-read")
    if startable:
        return Delivery("wake")
    if target.mode != "external":
        warning = f"This runtime has no launcher for {name}. Use `moot daemon run`."
        return Delivery("stored", warning)
    if target.conversation:
        return Delivery("next-read", f"{name} is idle and has no pager. Someone has to prompt it.")
    return Delivery("next-read")


def is_over(session: Session, run: Run | None) -> bool:
    """Return whether a session has ended, or will with a run that has returned or timed out."""
    return session.ended or (run is not None and run.intent in ENDING)


def _ended_warning(target: Session, run: Run | None, startable: bool) -> str:
    reason = target.reason or ("exited" if run and run.intent == "timeout" else "finished")
    ended = f"{in_text(target.name)} has ended ({reason}), so nothing will read this."
    resume = f"`moot session resume {in_command(target.name)}`"
    if target.mode == "interactive":
        return f"{ended} --revive cannot resume an interactive session; use {resume}."
    if startable:
        return f"{ended} Send with --revive, or use {resume}."
    return f"{ended} moot cannot start an external session: start it again, then use {resume}."
