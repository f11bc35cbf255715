"""The `@method` decorator, the shared parameter types, and the base classes of methods.

The base class decides how a call is ordered among the other calls of its connection.
"""

import math
import typing
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar, dataclass_transform

import orjson
import trio
from attrs import evolve, field, frozen

from ....storage.records import Environment, Meta
from ....storage.store import Store
from ...base import validation
from ...base.codec import encode, load
from ...base.limits import ENVIRONMENT_BYTES, check_bytes
from ...kernel.mailbox import Reply
from ...sessions import events
from ...writer.idempotency import Attempt, SecretAttempt, perform_once
from ...writer.storage_actor import WriteJob, perform_separately
from ..caller import Caller, invalid
from ..grants import Role

R = TypeVar("R")
T = TypeVar("T")
C = TypeVar("C", bound="Call[Any]")

# "anyone" is the operator and every session. A named token may call only what names its role.
Who = Literal["anyone", Role]

Body = Annotated[str, validation.check_body]
Text = Annotated[str, validation.check_text]
Folder = Annotated[str, validation.check_folder]
Label = Annotated[str, validation.check_label]
Target = Annotated[str, validation.check_target]
ConversationId = Annotated[str, validation.check_conversation]
MessageId = Annotated[str, validation.check_message_id]
Cursor = Annotated[str, validation.check_label]
GivenMeta = Annotated[Meta, validation.check_meta] | None
ReplyTopic = Annotated[str, validation.check_reply_topic]

TABLE: dict[str, type["Call[Any]"]] = {}

_FIRST_CHECK_SECONDS = 2
_NOT_GIVEN: dict[str, str] = {}

_perform_each_once = partial(perform_once, perform_separately)
# Nothing compares, prints or copies a call, and each method that attrs makes for it takes memory.
_frozen_minimal = frozen(eq=False, repr=False, getstate_setstate=False)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def family(cls: type[T]) -> type[T]:
    """Declare a base class of methods. Under `@frozen`, mypy would not pass its fields on."""
    return _frozen_minimal(cls)


@family
class Call(Generic[R]):
    """A method that runs after its connection's earlier calls, and before the later ones."""

    method: ClassVar[str]
    who: ClassVar[Who]
    roles: ClassVar[frozenset[Role]]
    result: ClassVar[type[Any]]
    may_block: ClassVar[bool] = False  # it may block for long, so later calls must not wait for it
    is_cancellable: ClassVar[bool] = False  # if it is cancelled, what it claimed is freed
    starts_work: ClassVar[bool] = False  # so a session that was killed may not call it
    slow: ClassVar[bool] = False  # see `Query.may_be_slow`
    spans_projects: ClassVar[bool] = False  # so a token for one project may not call it

    def counts_as_activity(self) -> bool:
        """Return False for a call that a pager or terminal makes even while its agent hangs."""
        return True

    async def begin(self, caller: Caller) -> "Call[R]":
        """Do the part that later calls have to see, and return the part that may block."""
        return self

    async def run(self, caller: Caller) -> R:
        raise NotImplementedError


@family
class Query(Call[R]):
    """A method that only reads."""

    def read(self, store: Store, caller: Caller) -> R:
        raise NotImplementedError

    def may_be_slow(self) -> bool:
        """Return whether the query may scan so many rows that it has to run in a thread."""
        return self.slow

    async def run(self, caller: Caller) -> R:
        return await caller.read(lambda store: self.read(store, caller))


class ActorTimeout:
    """The timeout of a wait that actors serve, which lets each check once before it expires.

    On a remote database, that first check may take longer than a short timeout.
    """

    def __init__(self, seconds: float, actors: int = 1) -> None:
        self.scope = trio.move_on_after(max(seconds, _FIRST_CHECK_SECONDS))
        self._deadline = trio.current_time() + seconds
        self._actors = actors
        self._have_checked: set[str] = set()

    def note_check(self, actor: str = "") -> None:
        self._have_checked.add(actor)
        if len(self._have_checked) == self._actors:
            self.scope.deadline = self._deadline


@family
class Wait(Call[R]):
    """A method that may block, so later calls go ahead of it. `timeout` is in seconds."""

    may_block = True
    is_cancellable = True
    timeout: float | None = field(default=None, kw_only=True)

    def timeout_scope(self) -> trio.CancelScope:
        return trio.move_on_after(self.timeout_seconds)

    @property
    def timeout_seconds(self) -> float:
        # Even a timeout of 0 leaves the time to find what is already there.
        return math.inf if self.timeout is None else max(self.timeout, 0.05)


@family
class Keyed(Call[R]):
    """A method that changes something, once for each idempotency `key`."""

    key: Label = field(default="", kw_only=True)

    def content(self) -> bytes:
        """Return the bytes that a repeat with the same key has to match."""
        return encode(self)

    def attempt(
        self, caller: Caller, work: object, encode_result: Callable[[object], bytes] | None = None
    ) -> Attempt:
        """Pair `work` with the key and content by which a repeat is recognised."""
        content = self.method.encode() + self.content()
        return Attempt(*caller.full_key(self.key), content, work, encode_result or caller.encode)

    def guarded(self, caller: Caller, step: Callable[[Store], T]) -> Callable[[Store], T]:
        """Wrap a step so that it refuses an abandoned run, or new work from a killed session."""

        def unless_killed(store: Store) -> T:
            caller.check_may_start_work(store)
            return step(store)

        return caller.unless_abandoned(unless_killed if self.starts_work else step)

    async def commit(self, caller: Caller, step: Callable[[Store], T], result: type[T]) -> T:
        """Run `step` in one transaction. A repeat of the call gets the first result instead."""
        attempt = self.attempt(caller, self.guarded(caller, step), encode)
        reply = await caller.services.storage.submit(WriteJob(_perform_each_once, attempt))
        return load(orjson.loads(await reply.wait()), result)

    async def commit_final_result(
        self, caller: Caller, step: Callable[[Store], T], kind: type[T]
    ) -> T:
        """Commit a last step under its own key, so that a repeat gets the same final result."""
        last = evolve(self, key=self.key and f"{self.key} final result")
        return await last.commit(caller, step, kind)


@family
class Write(Keyed[R]):
    """A method that is a single transaction, so it can queue right behind earlier writes."""

    def apply(self, store: Store, caller: Caller) -> R:
        raise NotImplementedError

    def step(self, caller: Caller) -> Callable[[Store], R]:
        return self.guarded(caller, partial(self.apply, caller=caller))

    def job(self, caller: Caller) -> WriteJob:
        """Return the job for the storage actor. An override may let similar writes share SQL."""
        return WriteJob(_perform_each_once, self.attempt(caller, self.step(caller)))

    async def queue(self, caller: Caller) -> Reply[bytes]:
        """Submit the write, and return its reply without waiting for the commit."""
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
    name: str, who: Who = "anyone", *, also: Sequence[Role] = (), **traits: bool
) -> Callable[[type[C]], type[C]]:
    """Register a class as a method, whose parameters are its fields. `traits` set `Call` flags."""
    roles = frozenset[Role]([*(("operator", "session") if who == "anyone" else (who,)), *also])

    def register(cls: type[C]) -> type[C]:
        [result] = typing.get_args(typing.cast(Any, cls).__orig_bases__[0])
        cls = _frozen_minimal(cls)
        cls.method, cls.who, cls.roles, cls.result = name, who, roles, result
        for trait, value in traits.items():
            assert isinstance(getattr(Call, trait), bool)
            setattr(cls, trait, value)
        TABLE[name] = cls
        return cls

    return register


def _check_environment(variables: dict[str, str]) -> None:
    check_bytes("It", "".join([*variables, *variables.values()]), ENVIRONMENT_BYTES)
    if not all(name and "=" not in name for name in variables):
        raise invalid("A variable's name cannot be empty, or have a = in it.")


def may_choose_commands(caller: Caller) -> bool:
    """Return whether the caller may choose commands, or variables such as BASH_ENV that run any."""
    return not caller.is_restricted or caller.config.sessions.allow_commands


@family
class Inheriting(Keyed[R]):
    """A method that passes the caller's `environment` on to a session or a queue."""

    environment: Annotated[dict[str, str], _check_environment] = field(
        default=_NOT_GIVEN, kw_only=True, repr=False
    )

    def content(self) -> bytes:
        return encode(evolve(self, environment={}))  # a repeat may come from another shell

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
        """Commit a step that is given the environment to store for a new session or queue.

        A session passes on its own stored environment, not the one it offers, and to no other host.
        """
        own = Environment()
        if not caller.is_operator:
            own = (await caller.read(caller.own_session)).environment
        is_accepted = may_choose_commands(caller) and not own.inherited
        offered = {k: v for k, v in self.environment.items() if is_accepted and k != "MOOT_TOKEN"}

        async with caller.services.environments.keeping(offered, self.chosen_variables()) as kept:

            def with_environment(store: Store) -> T:
                creator = caller.own_session(store)  # it may have changed since
                is_same_host = all(host in ("", creator.host) for host in self.named_hosts())
                own = creator.environment if is_same_host else Environment()
                inherited = own.inherited or kept.inherited
                return step(store, Environment(inherited, own.chosen + kept.chosen))

            return await self.commit(caller, with_environment, result)

    def environment_event(self, caller: Caller, environment: Environment) -> events.Event:
        """Return the event that replaces a session's environment, as only the operator may."""
        file = environment.inherited if caller.is_operator else ""
        return events.environment_inherited(file, self.environment.get("PATH", ""))
