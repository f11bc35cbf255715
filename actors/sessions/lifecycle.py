"""The life cycle of a session and of its runs, as tables. It does no I/O."""

from typing import Literal, NamedTuple, get_args

from attrs import Factory, field, frozen
from attrs.validators import in_, instance_of

from ...storage.records import FailureKind, Intent, Mode, State
from ...storage.tasks import RefusedCall
from ...storage.usage import Usage

Transition = Literal[
    "run-started",
    "rested",
    "says-working",
    "says-needs-input",
    "says-awaiting",
    "finished",
    "exited",
    "killed",
    "revived",
]

_ALIVE: tuple[State, ...] = ("working", "needs-input", "awaiting")

# Each transition's source states and its target. In any other state it changes nothing.
TRANSITIONS: dict[Transition, tuple[tuple[State, ...], State]] = {
    "run-started": (_ALIVE, "working"),
    "rested": (_ALIVE, "awaiting"),
    "says-working": (_ALIVE, "working"),
    "says-needs-input": (_ALIVE, "needs-input"),
    "says-awaiting": (_ALIVE, "awaiting"),
    "finished": (_ALIVE, "ended"),
    "exited": (_ALIVE, "ended"),
    "killed": ((*_ALIVE, "ended"), "ended"),
    "revived": (("ended",), "awaiting"),
}


def next_state(state: State, reason: str, transition: Transition) -> tuple[State, str]:
    """Return the state after a transition, and its reason: for an end, the transition's name."""
    sources, target = TRANSITIONS[transition]
    if state not in sources:
        return state, reason
    return target, transition if target == "ended" else ""


Order = Literal["stop", "kill", "interrupt", "return", "await", "revive", "timeout"]

# The run is being ended by force.
STOPPING: tuple[Intent, ...] = ("stop", "finish", "rest", "kill", "interrupt", "timeout")
# The session ends with this run.
ENDING: tuple[Intent, ...] = ("return", "finish", "timeout")

# Order: {a live run's intent: its intent afterwards}. An intent that is not listed stays.
# `finish` and `rest` are a `return` and an `await` whose run lingers, and is stopped.
# `revived` is a `return` that was taken back before the run exited.
_INTENTS: dict[Order, dict[Intent, Intent]] = {
    "kill": dict.fromkeys(get_args(Intent), "kill"),
    "stop": {
        **dict.fromkeys(("", "await", "rest", "revived", "interrupt", "timeout"), "stop"),
        "return": "finish",
    },
    "interrupt": dict.fromkeys(("", "stop", "await", "rest", "revived", "timeout"), "interrupt"),
    "return": {
        **dict.fromkeys(("", "await", "revived"), "return"),
        **dict.fromkeys(("stop", "rest", "timeout"), "finish"),
    },
    "await": {
        **dict.fromkeys(("", "return", "revived"), "await"),
        **dict.fromkeys(("finish", "timeout"), "rest"),
    },
    "revive": {"return": "revived", "finish": "stop", "timeout": "interrupt"},
    "timeout": {"": "timeout", "return": "finish", "await": "rest", "revived": "interrupt"},
}


def next_intent(intent: Intent, order: Order) -> Intent:
    """Return how a live run is meant to end once it has been given an order."""
    return _INTENTS[order].get(intent, intent)


@frozen
class Totals:
    """What a whole conversation has used so far, for an agent that counts across its resumes."""

    conversation: str = ""
    usage: Usage = Factory(Usage)


def _empty_if_none(text: str | None) -> str:
    return "" if text is None else text


@frozen
class Exit:
    """How a run ended. With `started` false, the wake failed and is tried again.

    With `conversation_lost`, the agent no longer has its conversation, so the next run starts one.
    `prompt_taken` is false if the agent may not have taken its prompt in. Its mail then stays
    unread, and a headless run that exited 0 counts as a failed wake. With `passing`, the failure
    was moot's own or the machine's, not the agent's, so it is tried again for as long as it lasts.

    `usage` is what this run used. From `totals`, moot works out what it has not counted yet.
    `refused` has the calls that the agent was not permitted, and `has_edited` says that it changed
    a file all the same.

    `failure` is the kind of failure that the run met: `provider`, `usage-limit`, `account`, `task`
    or `workers`. A usage limit ends at the Unix time `resets_at`, if that is known. `last_words`
    are the agent's own, and unlike `cause` they are kept from those who may not read its output.
    """

    code: int = 0
    # The checks make a launcher's mistake fail in its own code, and not later in ours.
    cause: str = field(default="", validator=instance_of(str))
    provider_error: str = field(default="", validator=instance_of(str))
    conversation: str = field(default="", converter=_empty_if_none, validator=instance_of(str))
    started: bool = True
    conversation_lost: bool = False
    prompt_taken: bool = True
    passing: bool = False
    usage: Usage = field(factory=Usage, validator=instance_of(Usage))
    totals: Totals = field(factory=Totals, validator=instance_of(Totals))
    refused: tuple[RefusedCall, ...] = ()
    has_edited: bool = False
    failure: FailureKind = field(default="", validator=in_(get_args(FailureKind)))
    last_words: str = field(default="", validator=instance_of(str))
    resets_at: float = field(default=0, validator=instance_of((int, float)))


class RunOutcome(NamedTuple):
    """What the end of a run means."""

    transition: Transition
    mail_was_read: bool
    then: Literal["", "remind", "retry", "abandon"] = ""


def classify_exit(mode: Mode, intent: Intent, exit: Exit) -> RunOutcome:
    """Decide what a run's exit means. Its mail is read only if the agent took its prompt in."""
    was_taken = exit.started and exit.prompt_taken
    match intent:
        case "kill":  # the session ended at the kill, and may have been revived since
            return RunOutcome("rested", False)
        case "timeout":
            return RunOutcome("exited", False)
        case "stop":
            return RunOutcome("rested", was_taken, "abandon")
        case "interrupt" | "await" | "rest":
            return RunOutcome("rested", was_taken)
        case "return" | "finish":
            return RunOutcome("finished", was_taken)
        case "revived":
            return RunOutcome("rested", was_taken, "remind")
        case "":
            pass
    if exit.failure == "task":
        return RunOutcome("exited", False)
    if exit.failure or exit.provider_error or exit.passing or not exit.started:
        return RunOutcome("rested", False, "retry")
    if exit.code:
        return RunOutcome("exited", False)
    if mode == "interactive":  # an interactive run gets no prompt from moot
        return RunOutcome("finished", True)
    return RunOutcome("rested", was_taken, "remind" if was_taken else "retry")
