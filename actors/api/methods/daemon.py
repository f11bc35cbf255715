"""The daemon's status and settings, and reloading or stopping it."""

import os
from contextlib import suppress
from typing import Any

import trio
from attrs import frozen

from ....storage.errors import MootError, StorageError
from ....storage.store import Store
from ...attention.alerter import Alerter
from ...attention.alerts import targets_of
from ...base.version import VERSION
from ...wakes.sweeper import Sweeper
from ...writer.pruner import Prune, Pruner
from ..caller import Caller, invalid
from ..services import GatewayAddress, Standby, reload_settings
from .base import Call, Done, Query, method

_PRUNE_WAIT_SECONDS = 2


@frozen
class Status:
    """A daemon's status. `role` is `leader` or `standby`.

    A standby gives the URL of its `leader`, and any `trouble` that it has with the database.
    """

    pid: int
    socket: str
    url: str
    home: str
    version: str
    embedded: bool
    role: str = ""
    leader: str = ""
    trouble: str = ""


def standby_status(standby: Standby, address: GatewayAddress, leader: str, trouble: str) -> Status:
    where = (address.socket, address.url, standby.home)
    return Status(standby.pid, *where, standby.version, False, "standby", leader, trouble)


def _refuse_through_a_standby(caller: Caller, verb: str) -> None:
    if caller.services.gateway.address.standby:
        raise invalid(
            f"This came through a standby, and would {verb} the leader in its place. "
            f"Run `moot daemon {verb}` on the machine of the daemon that you mean."
        )


@method("daemon.status", also=["viewer", "enrol", "host"])
class ShowStatus(Call[Status]):
    """Says where the daemon runs and listens, and whether it leads."""

    async def run(self, caller: Caller) -> Status:
        services, address = caller.services, caller.services.gateway.address
        if address.standby:
            return standby_status(address.standby, address, address.advertised, "")
        where = (address.socket, address.url, services.home.path)
        return Status(os.getpid(), *where, VERSION, not services.stop_daemon, "leader")


@frozen
class Reloaded:
    needs_restart: tuple[str, ...]


@method("daemon.reload", "operator")
class Reload(Call[Reloaded]):
    """Reads `config.toml` and the certificate again, and prunes. If one is bad, nothing changes."""

    async def run(self, caller: Caller) -> Reloaded:
        _refuse_through_a_standby(caller, "reload")
        services = caller.services
        address = services.gateway.address
        needs_restart = reload_settings(services.home, services.settings, address)
        services.announce("reloaded", {"needs_restart": needs_restart})
        services.actors.notify(Sweeper)  # quotas and timeouts may have changed
        for target in targets_of(services.config.alerts, services.tokens.fingerprint):
            services.actors.notify(Alerter, target)
        with suppress(
            StorageError
        ):  # the settings still apply, and the timers fire at their old time
            await services.storage.write(_recheck_time_limits)
        with trio.move_on_after(_PRUNE_WAIT_SECONDS):  # a long pass goes on by itself
            await services.actors.ask(Pruner, "", Prune())
        return Reloaded(tuple(needs_restart))


def _recheck_time_limits(store: Store) -> None:
    store.timers.make_due("grace")
    store.timers.make_due("stall")


@method("daemon.stop", "operator")
class StopDaemon(Call[Done]):
    """Stops the daemon. Runs go on, and the next daemon takes them up."""

    async def run(self, caller: Caller) -> Done:
        _refuse_through_a_standby(caller, "stop")
        if caller.services.stop_daemon is None:
            why = f"moot runs inside another program (pid {os.getpid()}). Stop that."
            raise MootError("embedded", why)
        caller.audit("stopped the daemon")
        caller.services.stop_daemon()
        return Done()


@frozen
class Settings:
    config: dict[str, dict[str, Any]]


@method("config.show")
class ShowConfig(Query[Settings]):
    """Returns the settings in force, as the tables of `config.toml`."""

    def read(self, store: Store, caller: Caller) -> Settings:
        return Settings(caller.config.as_tables())
