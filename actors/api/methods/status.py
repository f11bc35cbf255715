"""What needs the operator, and how the fleet stands."""

from collections.abc import Sequence

import trio
from attrs import frozen

from ....storage.errors import MootError
from ....storage.store import Store
from ...attention.alerts import TEST_ALERT, Target, targets_of
from ...attention.fleet_status import MOST_NEEDS, FleetStatus, fleet_status
from ...attention.need_finders import FinderContext
from ...attention.needs import Need, NeedsYou
from ...config.settings import load_config
from ..caller import Caller
from .base import Call, Keyed, Label, Query, method

_DAY = 86400


def _survey(store: Store, caller: Caller) -> FinderContext:
    return FinderContext(store, caller.services.config, caller.project)


@method("status.show", "operator", also=["viewer"])
class ShowFleetStatus(Query[FleetStatus]):
    """What needs the operator, who works, and what finished in the last `since` seconds.

    It covers every project.
    """

    spans_projects = True

    since: float = _DAY

    def may_be_slow(self) -> bool:
        return True

    def read(self, store: Store, caller: Caller) -> FleetStatus:
        return fleet_status(_survey(store, caller), self.since)


@frozen
class Needs:
    """The causes of the `dismissed` still stand. `total` counts `needs_you`, which may be cut."""

    needs_you: tuple[Need, ...]
    dismissed: tuple[Need, ...]
    total: int


@method("status.needs", "operator", also=["viewer"])
class ListNeeds(Query[Needs]):
    """Only what needs the operator, in every project, for a view that follows it."""

    spans_projects = True

    def may_be_slow(self) -> bool:
        return True

    def read(self, store: Store, caller: Caller) -> Needs:
        found = NeedsYou.find(_survey(store, caller))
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
        storage = caller.services.storage
        needs = await storage.read_in_thread(lambda store: NeedsYou.find(_survey(store, caller)))

        def dismiss(store: Store) -> Dismissed:
            return Dismissed(tuple(needs.dismiss(store, set(self.ids))))

        return await self.commit(caller, dismiss, Dismissed)


@frozen
class Trial:
    """`error` is empty if the target took the alert."""

    target: str
    error: str


@frozen
class Trials:
    ok: bool
    targets: tuple[Trial, ...]


@method("alerts.test", "operator")
class TryAlerts(Call[Trials]):
    """Sends a test alert to every target of `[alerts]`, once, and says how each fared."""

    lingers = True

    async def run(self, caller: Caller) -> Trials:
        services = caller.services
        if load_config(services.home.config).alerts != services.config.alerts:
            raise MootError(
                "invalid", "[alerts] in config.toml has changed. Run `moot daemon reload` first."
            )
        targets = targets_of(services.config.alerts, services.tokens.fingerprint)
        if not targets:
            raise MootError(
                "no-alerts", f"No alerts are set up. Add [alerts] urls to {services.home.config}."
            )
        errors: dict[str, str] = {}

        async def try_out(target: Target) -> None:
            errors[target.id] = await target.send(TEST_ALERT)

        async with trio.open_nursery() as nursery:
            for target in targets.values():
                nursery.start_soon(try_out, target)
        for id in (id for id, error in errors.items() if not error):
            await services.storage.write(lambda store, id=id: store.alerts.note_success(id))
        trials = tuple(Trial(target.label, errors[id]) for id, target in targets.items())
        return Trials(not any(errors.values()), trials)
