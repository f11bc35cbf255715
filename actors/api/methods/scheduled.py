"""Direct messages that are delivered later."""

from datetime import datetime
from typing import Annotated

from attrs import field, frozen

from ....storage.database import timestamp
from ....storage.errors import MootError
from ....storage.project_names import Name
from ....storage.scheduled import Scheduled
from ....storage.store import Store
from ...base.limits import MESSAGES_PER_RESULT
from ...mail import scheduling
from ...mail.delivery_paths import PAST_HOP_LIMIT
from ..caller import Caller, forbidden, invalid
from ..lookup import find_recipient
from .base import Body, Cursor, Done, Query, Write, method
from .direct_messages import Sending, check_revival

_LONGEST_DELAY_DAYS = 36_500


def _check_delay(seconds: float) -> None:
    if seconds > _LONGEST_DELAY_DAYS * 86400:
        raise invalid("That is more than a hundred years from now.")


Delay = Annotated[float, _check_delay]


@frozen
class ScheduledMessage:
    """A scheduled message. It has a `warning` if it will wake nobody, and a `sender` with `all`."""

    id: str
    to: Name
    due_at: str
    created_at: str
    body: str = ""
    warning: str = ""
    sender: Name = ""


def _scheduled_info(message: Scheduled, body: str = "", sender: str = "") -> ScheduledMessage:
    warning = "" if message.may_wake else PAST_HOP_LIMIT.warning
    when = (message.due_at, message.created_at)
    return ScheduledMessage(message.id, message.target_name, *when, body, warning, sender)


@method("msg.schedule")
class Schedule(Sending[ScheduledMessage]):
    """Stores a message now, and delivers it once when it is due, as `msg.send` would.

    Give a `delay` in seconds, or the time `at` which it is due, in ISO 8601 with its zone.
    """

    to: str
    body: Body
    delay: Delay | None = field(default=None, kw_only=True)
    at: str = field(default="", kw_only=True)

    def apply(self, store: Store, caller: Caller) -> ScheduledMessage:
        if (self.delay is None) == (not self.at):
            raise invalid("Give exactly one of delay and at.")
        delay = _seconds_until(self.at, store.wall_time) if self.delay is None else self.delay
        target = find_recipient(store, caller.project, self.to)
        outgoing = self.outgoing(store, caller, self.body)
        check_revival(store, caller, target, outgoing)
        return _scheduled_info(scheduling.schedule(store, caller.config, target, outgoing, delay))


def _seconds_until(text: str, now: float) -> float:
    """Return the seconds until an ISO 8601 time. Refuse a past, zoneless or too distant one."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise invalid(f"at: {text[:40]!r} is not a time in ISO 8601.") from None
    if moment.tzinfo is None:
        raise invalid(f"at: {text} is ambiguous. Add its zone, such as Z or +02:00.")
    if (seconds := moment.timestamp() - now) < 0:
        raise invalid(f"{text} is in the past. It is now {timestamp(now)}.")
    _check_delay(seconds)
    return seconds


@frozen
class ScheduledMessages:
    scheduled: tuple[ScheduledMessage, ...]
    more: bool
    cursor: str = ""


@method("msg.scheduled", also=["viewer"], spans_projects=True)
class ListScheduled(Query[ScheduledMessages]):
    """Lists the caller's messages that are not due yet. With `more`, ask again with its `cursor`.

    The operator may ask for `all`: everyone's, in every project.
    """

    cursor: Cursor = ""
    all: bool = field(default=False, kw_only=True)

    def read(self, store: Store, caller: Caller) -> ScheduledMessages:
        if self.all and not caller.is_operator:
            raise forbidden("Only the operator may list everyone's scheduled messages.")
        sender_id = "" if self.all else caller.id
        found, more = store.schedule.sent_by(sender_id, self.cursor, MESSAGES_PER_RESULT // 4)
        messages = tuple(
            _scheduled_info(m, m.body, m.sender_name if self.all else "") for m in found
        )
        return ScheduledMessages(messages, more, found[-1].id if more else "")


@method("msg.unschedule")
class Unschedule(Write[Done]):
    """Withdraws a message that is not due yet: the caller's own, or a descendant's."""

    id: str

    def apply(self, store: Store, caller: Caller) -> Done:
        message = store.schedule.get(self.id)
        if message is None or not caller.can_access(store, message.sender_id):
            raise MootError(
                "unknown-message",
                f"You have no scheduled message {self.id[:80]!r}. It may have been delivered. "
                "`moot msg scheduled` lists the others.",
            )
        scheduling.withdraw(store, message.id)
        return Done()
