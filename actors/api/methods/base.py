"""The kinds of method, which differ in how they keep their place among a connection's calls."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import (
    Annotated,
    Any,
    ClassVar,
    Generic,
    Literal,
    TypeVar,
    dataclass_transform,
    get_args,
)

import orjson
import trio
from attrs import evolve, field, frozen

from ....storage.errors import MootError
from ....storage.records import Environment, Meta
from ....storage.store import Store
from ...base.codec import encode, load
from ...base.limits import ENVIRONMENT_BYTES, check_bytes
from ...base.validation import (
    check_body,
    check_conversation,
    check_folder,
    check_label,
    check_message_id,
    check_meta,
    check_reply_topic,
    check_target,
    check_text,
)
from ...kernel.mailbox import Reply
from ...sessions import events
from ...writer.idempotency import Attempt, SecretAttempt, perform_once
from ...writer.storage_actor import WriteJob, perform_separately
from ..caller import Caller
from ..grants import Role

R = TypeVar("R")
T = TypeVar("T")
C = TypeVar("C", bound="Call[Any]")

# "anyone" is the operator and every session. A named token may call only what names its role.
Who = Literal["anyone", Role]

Body = Annotated[str, check_body]
Text = Annotated[str, check_text]
Folder = Annotated[str, check_folder]
Label = Annotated[str, check_label]
Target = Annotated[str, check_target]
ConversationId = Annotated[str, check_conversation]
MessageId = Annotated[str, check_message_id]
Cursor = Annotated[str, check_label]
GivenMeta = Annotated[Meta, check_meta] | None
ReplyTopic = Annotated[str, check_reply_topic]

TABLE: dict[str, type["Call[Any]"]] = {}

_LONGEST_LOOK_SECONDS = 2

_each_once = partial(perform_once, perform_separately)
# Nothing compares, prints or copies a call, and each method that attrs makes for it takes memory.
_lean = frozen(eq=False, repr=False, getstate_setstate=False)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def family(cls: type[T]) -> type[T]:
    """For a base class of methods. Under a plain `@frozen`, mypy would not pass its fields on."""
    return _lean(cls)


@family
class Call(Generic[R]):
    """Runs after the connection's earlier calls have taken effect, and before its later ones."""

    method: ClassVar[str]
    who: ClassVar[Who]
    roles: ClassVar[frozenset[Role]]
    result: ClassVar[type[Any]]
    lingers: ClassVar[bool] = False  # it may block for long, so later calls must not wait for it
    is_cancellable: ClassVar[bool] = False  # a caller that gives it up must be left nothing
    spans_projects: ClassVar[bool] = False  # so a token for one project may not call it

    def counts_as_activity(self) -> bool:
        """False for what an agent's pager or terminal asks by itself, even if the agent hangs."""
        return True

    async def begin(self, caller: Caller) -> "Call[R]":
        """For a call that lingers: does what later calls have to see, and returns the rest."""
        return self

    async def run(self, caller: Caller) -> R:
        raise NotImplementedError


@family
class Query(Call[R]):
    """Only reads."""

    def read(self, store: Store, caller: Caller) -> R:
        raise NotImplementedError

    def may_be_slow(self) -> bool:
        """Whether it may go through so many rows that it has to leave the event loop."""
        return False

    async def run(self, caller: Caller) -> R:
        return await caller.services.storage.read(lambda store: self.read(store, caller))


class Patience:
    """For a wait that actors serve. Its time is not up until each has had a look, which on a
    remote database may take longer than a short timeout.
    """

    def __init__(self, seconds: float, actors: int) -> None:
        self.scope = trio.move_on_after(max(seconds, _LONGEST_LOOK_SECONDS))
        self._deadline = trio.current_time() + seconds
        self._actors = actors
        self._have_looked: set[str] = set()

    def note_look(self, actor: str = "") -> None:
        self._have_looked.add(actor)
        if len(self._have_looked) == self._actors:
            self.scope.deadline = self._deadline


@family
class Wait(Call[R]):
    """May block, so later calls go ahead of it. `timeout` is in seconds."""

    lingers = True
    is_cancellable = True
    timeout: float | None = field(default=None, kw_only=True)

    def patience(self) -> trio.CancelScope:
        return trio.move_on_after(self._seconds)

    def patience_after_looks(self, actors: int = 1) -> Patience:
        return Patience(self._seconds, actors)

    @property
    def _seconds(self) -> float:
        # Even a timeout of 0 leaves the time to find what is already there.
        return math.inf if self.timeout is None else max(self.timeout, 0.05)


@family
class Keyed(Call[R]):
    """Changes something, once for each `key`."""

    starts_work: ClassVar[bool] = False  # so a session that was killed may not call it

    key: Label = field(default="", kw_only=True)

    def content(self) -> bytes:
        """What a repeat with the same key has to match."""
        return encode(self)

    def attempt(
        self, caller: Caller, work: object, encode_result: Callable[[object], bytes] | None = None
    ) -> Attempt:
        content = self.method.encode() + self.content()
        return Attempt(*caller.slot_of(self.key), content, work, encode_result or caller.encode)

    def guarded(self, caller: Caller, step: Callable[[Store], T]) -> Callable[[Store], T]:
        def unless_killed(store: Store) -> T:
            caller.check_may_start_work(store)
            return step(store)

        return caller.fenced(unless_killed if self.starts_work else step)

    async def commit(self, caller: Caller, step: Callable[[Store], T], result: type[T]) -> T:
        reply = await caller.services.storage.submit(
            WriteJob(_each_once, self.attempt(caller, self.guarded(caller, step), encode))
        )
        return load(orjson.loads(await reply.wait()), result)


@family
class Write(Keyed[R]):
    """Is one transaction and nothing else, so it can queue right behind earlier writes."""

    def apply(self, store: Store, caller: Caller) -> R:
        raise NotImplementedError

    def step(self, caller: Caller) -> Callable[[Store], R]:
        return self.guarded(caller, partial(self.apply, caller=caller))

    def job(self, caller: Caller) -> WriteJob:
        return WriteJob(_each_once, self.attempt(caller, self.step(caller)))

    async def queue(self, caller: Caller) -> Reply[bytes]:
        return await caller.services.storage.submit(self.job(caller))


@frozen
class Done:
    """The result of a method that has nothing to report."""


@frozen
class Deleted(Done):
    """The result of a deletion.

    `warning` names any worktree that was kept, because its files could not be saved.
    """

    warning: str = ""


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def method(
    name: str, who: Who = "anyone", *, also: Sequence[Role] = ()
) -> Callable[[type[C]], type[C]]:
    """Makes a class's fields the parameters of a method, and enters it in the table."""
    roles = frozenset[Role]([*(("operator", "session") if who == "anyone" else (who,)), *also])

    def enter(cls: type[C]) -> type[C]:
        [result] = get_args(vars(cls)["__orig_bases__"][0])
        cls = _lean(cls)
        cls.method, cls.who, cls.roles, cls.result = name, who, roles, result
        TABLE[name] = cls
        return cls

    return enter


async def commit_final_result(
    call: Keyed[Any], caller: Caller, step: Callable[[Store], T], result: type[T]
) -> T:
    """Runs the call's last step once, under a key of its own.

    A repeat of the call then gets the same result, whatever has become of its target since.
    """
    last = evolve(call, key=call.key and f"{call.key} final result")
    return await last.commit(caller, step, result)


_NOT_GIVEN: dict[str, str] = {}


def _check_environment(variables: dict[str, str]) -> None:
    check_bytes("It", "".join([*variables, *variables.values()]), ENVIRONMENT_BYTES)
    if not all(name and "=" not in name for name in variables):
        raise MootError("invalid", "A variable's name cannot be empty, or have a = in it.")


def may_choose_commands(caller: Caller) -> bool:
    """A variable such as BASH_ENV or LD_PRELOAD is as good as a command."""
    return not caller.confined or caller.services.config.sessions.allow_commands


@family
class Inheriting(Keyed[R]):
    """`environment` has the caller's own variables."""

    environment: Annotated[dict[str, str], _check_environment] = field(
        default=_NOT_GIVEN, kw_only=True, repr=False
    )

    def content(self) -> bytes:
        """A call that is repeated from another shell is still the same call."""
        return encode(evolve(self, environment={}))

    def attempt(
        self, caller: Caller, work: object, encode_result: Callable[[object], bytes] | None = None
    ) -> Attempt:
        plain = super().attempt(caller, work, encode_result)
        if not self.chosen_variables():
            return plain
        return SecretAttempt(plain, caller.services.tokens.fingerprint)

    def chosen_variables(self) -> dict[str, str]:
        return {}

    def named_hosts(self) -> Sequence[str]:
        return ()

    async def commit_with_environment(
        self, caller: Caller, step: Callable[[Store, Environment], T], result: type[T]
    ) -> T:
        """Like `commit`. The step gets what a new session or queue is to store, in which a
        session's own environment takes the place of the one that it offers, and goes to no
        other machine.
        """
        own = Environment()
        if not caller.is_operator:
            own = (await caller.services.storage.read(caller.own_session)).environment
        is_taken = may_choose_commands(caller) and not own.inherited
        offered = {k: v for k, v in self.environment.items() if is_taken and k != "MOOT_TOKEN"}

        async with caller.services.environments.keeping(offered, self.chosen_variables()) as kept:

            def with_environment(store: Store) -> T:
                creator = caller.own_session(store)  # it may have changed since
                stays = all(host in ("", creator.host) for host in self.named_hosts())
                own = creator.environment if stays else Environment()
                inherited = own.inherited or kept.inherited
                return step(store, Environment(inherited, own.chosen + kept.chosen))

            return await self.commit(caller, with_environment, result)

    def renewal(self, caller: Caller, environment: Environment) -> events.EnvironmentInherited:
        """For a session that exists. Only the operator gives one another environment."""
        file = environment.inherited if caller.is_operator else ""
        return events.EnvironmentInherited(file, self.environment.get("PATH", ""))
