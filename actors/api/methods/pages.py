"""The Page and the pager."""

from collections.abc import Sequence
from functools import partial

from attrs import evolve

from ....storage.addresses import ROOM
from ....storage.records import Mark, Session
from ....storage.store import Store
from ...config.profiles import profile_of
from ...config.settings import Config
from ...mail.backlog import mark_read, record_wake
from ...mail.page import Page, no_page
from ...wakes.wake_actor import ArmPager, ReadPage, WakeActor
from ..caller import Caller
from ..lookup import stored_room
from .base import ActorTimeout, Call, Done, Keyed, Wait, method


@method("page.read", is_cancellable=True)
class ReadThePage(Call[Page]):
    """Returns what a session has to know now. Another's Page, or a `peek`, has no receipt.

    The mail on it is shown to nobody else until the connection closes or a minute passes.
    With `only_to_wake` it is empty unless there is a reason to wake.
    """

    session: str = ""
    peek: bool = False
    only_to_wake: bool = False

    async def run(self, caller: Caller) -> Page:
        services, owner, target = caller.services, caller.id, self.session
        if target:
            owner = await caller.read(lambda s: caller.access_session_or_operator(s, target).id)
        claims = owner == caller.id and not self.peek
        ask = ReadPage(caller.as_reader() if claims else None, self.only_to_wake)
        page = await services.actors.ask(WakeActor, owner, ask)
        if page.status == "ended" and owner == caller.id:
            raise caller.deleted_error()
        return page if claims else evolve(page, receipt=())


@method("page.arm")
class Arm(Wait[Page]):
    """Acts as the pager: blocks until there is a reason to wake, and returns the caller's Page.

    A newer pager retires this one. `in_turn` is for a command of an agent's, which nobody reads
    after the agent's turn: it does not count as listening while the session is `awaiting`, and
    retires only others like it.
    """

    in_turn: bool = False

    def counts_as_activity(self) -> bool:
        return self.in_turn

    async def run(self, caller: Caller) -> Page:
        services, timeout = caller.services, ActorTimeout(self.timeout_seconds)
        kind = "in_turn" if self.in_turn else "pagers"
        with services.waits.listening(caller.id, kind), timeout.scope:
            arm = ArmPager(caller.as_reader(), self.in_turn, on_check=timeout.note_check)
            return await services.actors.ask(WakeActor, caller.id, arm)
        return no_page("timeout")


@method("page.hold")
class HoldMail(Call[Done]):
    """Keeps printed mail off the Page while it is not yet known whether a model got it.

    The hold outlasts the connection. It ends at a `page.ack` of the same receipt, when the
    session is `awaiting`, or after a minute. An empty `receipt` ends all of the caller's holds.

    A `lasting` hold is for mail that went with a prompt. It has no time limit, and the caller's
    messages count their hops from that mail. An empty `receipt` ends only holds of the kind named.
    """

    receipt: Sequence[Mark]
    lasting: bool = False

    async def run(self, caller: Caller) -> Done:
        if self.receipt:
            receipt = await caller.read(partial(_resolve_receipt, self.receipt, caller))
            caller.services.claims.hold(caller.id, receipt, lasting=self.lasting)
            if self.lasting:
                config = caller.config
                await caller.write(lambda s: record_wake(s, config, caller.own_session(s), receipt))
        else:
            caller.services.claims.end_holds(caller.id, lasting=self.lasting)
        caller.notify_own_actor()
        return Done()


@method("page.ack")
class AckPage(Keyed[Done]):
    """Marks read what a Page or a `request.wait` showed, once it has been written out.

    In the run of an ACP agent, that mail is marked with the run's prompt, when the turn ends well.
    """

    receipt: Sequence[Mark]

    async def run(self, caller: Caller) -> Done:
        receipt = await caller.read(partial(_resolve_receipt, self.receipt, caller))

        def step(store: Store) -> Done:
            config, reader = caller.config, caller.own_session(store)
            if _speaks_acp(config, reader) and (run := store.runs.of_session(reader.id)):
                # The agent may drop a turn that is cut short, with all of its tools' results.
                claimed = tuple(dict.fromkeys([*run.claimed, *receipt]))
                store.runs.save(run, evolve(run, claimed=claimed))
            else:
                mark_read(store, caller.id, receipt)
            record_wake(store, config, reader, receipt)
            return Done()

        await self.commit(caller, step, Done)
        caller.services.claims.release(caller.id, receipt)
        caller.notify_own_actor()
        return Done()


def _speaks_acp(config: Config, session: Session) -> bool:
    profile = config.agents.get(session.agent) or profile_of(session.command)
    return session.mode == "headless" and profile.protocol == "acp"


def _resolve_receipt(receipt: Sequence[Mark], caller: Caller, store: Store) -> tuple[Mark, ...]:
    """Return the receipt with stored stream names. Raise if it names another's inbox."""

    def resolve(stream: str) -> str:
        if stream.startswith(ROOM):  # anyone may read a room, so it is not looked up
            return ROOM + stored_room(store, caller.project, stream.removeprefix(ROOM))
        return caller.resolve_stream(store, stream)

    return tuple(evolve(mark, stream=resolve(mark.stream)) for mark in receipt)
