"""Trying the alerts out."""

import trio
from attrs import frozen

from ....storage.errors import MootError
from ...attention.alerts import TEST_ALERT
from ...attention.targets import Target, targets_of
from ...base.config import load_config
from ..caller import Caller
from .call import Call, method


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
