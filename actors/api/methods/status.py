"""The fleet's status and changes, what needs the operator, and testing alerts."""

from collections.abc import Sequence

import trio
from attrs import frozen

from ....storage.errors import MootError
from ....storage.store import Store
from ...attention.alerts import TEST_ALERT, Target, targets_of
from ...attention.causes import FinderContext
from ...attention.fleet_status import MOST_NEEDS, FleetStatus, fleet_status
from ...attention.needs import Need, NeedsYou
from ...base.outages import read_outages
from ...config.settings import load_config
from ...writer.change_log import Changes
from ..caller import Caller, invalid
from .base import Call, Keyed, Label, Query, Wait, method

_DAY = 86400


def _finder_context(store: Store, caller: Caller) -> FinderContext:
    quotes = "none" if caller.role == "viewer" else "all"
    return FinderContext(store, caller.config, caller.project, quotes)


@method("status.show", "operator", also=["viewer"], spans_projects=True, slow=True)
class ShowFleetStatus(Query[FleetStatus]):
    """Says what needs the operator, who works, and what finished in the last `since` seconds.

    It covers every project.
    """

    since: float = _DAY

    def read(self, store: Store, caller: Caller) -> FleetStatus:
        outages = read_outages(caller.services.home)
        return fleet_status(_finder_context(store, caller), self.since, outages)


@frozen
class Needs:
    """What needs the operator. `total` counts `needs_you`, which may be cut.

    The causes of the `dismissed` still stand.
    """

    needs_you: tuple[Need, ...]
    dismissed: tuple[Need, ...]
    total: int


@method("status.needs", "operator", also=["viewer"], spans_projects=True, slow=True)
class ListNeeds(Query[Needs]):
    """Lists only what needs the operator, in every project, for a view that follows it."""

    def read(self, store: Store, caller: Caller) -> Needs:
        found = NeedsYou.find(_finder_context(store, caller))
        needs, dismissed = found.entries(), found.dismissed_entries()
        return Needs(tuple(needs[:MOST_NEEDS]), tuple(dismissed[:MOST_NEEDS]), len(needs))


@frozen
class Dismissed:
    dismissed: tuple[str, ...]


@method("status.dismiss", "operator")
class Dismiss(Keyed[Dismissed]):
    """Takes entries off `needs_you`, and changes nothing else. A kind stands for all of its own."""

    ids: Sequence[Label]

    async def run(self, caller: Caller) -> Dismissed:
        def step(store: Store) -> Dismissed:
            return Dismissed(tuple(needs.dismiss(store, set(self.ids))))

        storage = caller.services.storage
        needs = await storage.read_in_thread(lambda s: NeedsYou.find(_finder_context(s, caller)))
        return await self.commit(caller, step, Dismissed)


@frozen
class Trial:
    """The result of a test alert to one target. `error` is empty if the target took it."""

    target: str
    error: str


@frozen
class Trials:
    ok: bool
    targets: tuple[Trial, ...]


@method("alerts.test", "operator", may_block=True)
class TryAlerts(Call[Trials]):
    """Sends a test alert to every target of `[alerts]`, once, and says how each fared."""

    async def run(self, caller: Caller) -> Trials:
        services = caller.services
        if load_config(services.home.config).alerts != services.config.alerts:
            raise invalid("[alerts] in config.toml has changed. Run `moot daemon reload` first.")
        targets = targets_of(services.config.alerts, services.tokens.fingerprint)
        if not targets:
            advice = f"Add [alerts] urls to {services.home.config}."
            raise MootError("no-alerts", f"No alerts are set up. {advice}")
        errors: dict[str, str] = {}

        async def send_test(target: Target) -> None:
            errors[target.id] = await target.send(TEST_ALERT)

        async with trio.open_nursery() as nursery:
            for target in targets.values():
                nursery.start_soon(send_test, target)
        for id in (id for id, error in errors.items() if not error):
            await services.storage.write(lambda store, id=id: store.alerts.note_success(id))
        trials = tuple(Trial(target.label, errors[id]) for id, target in targets.items())
        return Trials(not any(errors.values()), trials)


@method("fleet.watch", also=["viewer"])
class Watch(Wait[Changes]):
    """Blocks until anything has changed since `version`, and says what. Start with no version.

    A session, or a token for one project, is told only that something has changed.
    """

    version: Label = ""

    async def run(self, caller: Caller) -> Changes:
        with self.timeout_scope(), caller.watch_for_deletion().guard():
            await caller.services.changes.wait_for_change(self.version)
        changes = caller.services.changes.since(self.version)
        if caller.is_operator and caller.grant.project is None:
            return changes
        return Changes(changes.version, changes.version != self.version, (), (), ())
