"""Dispatch from a method's name and parameters to its encoded result, for every caller."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

import orjson
import trio

from ...storage.errors import MootError
from ..api import methods
from ..api.caller import Caller, forbidden
from ..api.methods.base import Call, Query, Write
from ..api.methods.reading import Subscribe
from ..base.codec import parse
from ..kernel.actor import logger
from ..kernel.registry import internal_error
from .handle import Transport


def admit(caller: Caller, method: str, params: object) -> Call[Any]:
    """Find the method, check that the caller may use it, and parse its parameters."""
    kind = methods.TABLE.get(method)
    if kind is None:
        raise MootError("unknown-method", f"There is no method {method[:80]!r}.")
    caller.grant.check(caller.services.clock)
    if caller.role not in kind.roles:
        raise _wrong_role_error(caller, kind)
    if kind.spans_projects and caller.grant.project is not None:
        raise forbidden(f"This token is for one project, and {method} covers them all.")
    call = parse(params, kind)
    caller.services.contacts.record(caller.id, is_activity=call.counts_as_activity())
    return call


def _wrong_role_error(caller: Caller, kind: type[Call[Any]]) -> MootError:
    if caller.role not in ("operator", "session"):
        return forbidden(f"A token with the role {caller.role} may not do this ({kind.method}).")
    if kind.who == "session":
        advice = "Use `moot --as NAME`, or set MOOT_TOKEN."
        return MootError("needs-session", f"Only a session may do this ({kind.method}). {advice}")
    who = "the operator" if kind.who == "operator" else f"a token with the role {kind.who}"
    return forbidden(f"Only {who} may do this ({kind.method}).")


async def begin(caller: Caller, call: Call[Any]) -> Call[Any]:
    """Do the part of a call that later calls have to see, and return the part that may block."""
    with _translate_errors(caller, call):
        return await call.begin(caller)


async def perform(caller: Caller, call: Call[Any]) -> bytes:
    """Carry out a call, and return its result as JSON."""
    with _translate_errors(caller, call):
        if isinstance(call, Write):
            reply = await call.queue(caller)
            return await reply.wait()
        if isinstance(call, Query) and call.may_be_slow():  # a long result is slow to encode too
            read = call.read
            return await caller.services.storage.read_in_thread(
                lambda store: caller.encode(read(store, caller))
            )
        if not call.may_block:
            return caller.encode(await call.run(caller))
        with caller.services.contacts.while_open(caller.id, is_activity=call.counts_as_activity()):
            return caller.encode(await call.run(caller))


@contextmanager
def _translate_errors(caller: Caller, call: Call[Any]) -> Generator[None]:
    """Format the names in a refusal for the caller's project, and turn a bug into an error."""
    try:
        yield
    except MootError as error:
        raise error.seen_from(caller.project) from error.__cause__
    except Exception as error:
        logger.exception("%s crashed", call.method)
        raise internal_error(error) from None


class InProcess(Transport):
    """The transport of a handle in the runtime's own process."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    async def call(self, method: str, params: dict[str, Any]) -> Any:
        """Admit and perform a call in this process, and return its result as JSON values."""
        await trio.lowlevel.checkpoint()
        self._caller.services.actors.check_open()
        call = await begin(self._caller, admit(self._caller, method, params))
        if isinstance(call, Subscribe) and call.paced:
            with _translate_errors(self._caller, call):
                return orjson.loads(self._caller.encode(await call.first_batch(self._caller)))
        if not call.is_cancellable:
            return orjson.loads(await perform(self._caller, call))
        caller = self._caller.for_one_call()
        try:
            return orjson.loads(await perform(caller, call))
        except BaseException:
            caller.disconnect()
            raise

    async def acting_as(self, session: str) -> InProcess:
        await trio.lowlevel.checkpoint()
        return InProcess(await self._caller.acting_as(session))

    async def in_project(self, project: str) -> InProcess:
        await trio.lowlevel.checkpoint()
        return InProcess(await self._caller.in_project(project))
