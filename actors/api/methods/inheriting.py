"""The base of the methods that hand their caller's environment on to runs."""

from collections.abc import Callable, Sequence
from typing import Annotated

from attrs import evolve, field

from ....storage.errors import MootError
from ....storage.records import Environment
from ....storage.store import Store
from ...base.codec import encode
from ...base.limits import ENVIRONMENT_BYTES, check_bytes
from ...sessions import events
from ...writer.idempotency import Attempt, SecretAttempt
from ..caller import Caller
from .call import Keyed, R, T, family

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
