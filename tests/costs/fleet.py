"""A fleet in which everything around the session `me` comes in a given number."""

import shutil
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import trio
from attrs import evolve

from moot.actors.api.services import GatewayAddress
from moot.actors.base.home import Home
from moot.actors.runtime.opening import services_of
from moot.storage.addresses import OPERATOR, inbox_of
from moot.storage.jobs import JobResult
from moot.storage.queues import Baseline
from moot.storage.records import Workspace
from tests.support.fleets import building
from tests.support.virtual import EPOCH, Agents, open_virtual

FEW, MANY = 10, 1000
CALLERS = (OPERATOR, "me")

_NO_STALLS = '\n[liveness]\nstall = "0"'  # or its sessions would stall while a call is measured
_SETTINGS = f"[sessions]\nmax_depth = {2 * MANY}\nallow_commands = true\n"
_FINISHED = {"state": "ended", "reason": "finished", "spawned": True}


@dataclass
class Fleet:
    """`ids` has, for each caller, the ids that a case may name."""

    database: Path | str  # a file, which is copied for each use, or a URL
    ids: dict


def build(database, size, rooms):
    with building(database, EPOCH) as fleet:
        parent = ""
        for number in range(size):
            parent = fleet.session(f"ancestor-{number}", parent_id=parent)
        siblings = fleet.sessions("sibling", size, parent_id=parent, spawned=True)
        fleet.session("me", parent_id=parent, state="working", notifier=True)
        fleet.session("worker", parent_id="me", **_FINISHED)
        fleet.sessions("worker", size, parent_id="me", **_FINISHED)
        for child in ("child", "swamped", "victim"):
            fleet.session(child, parent_id="me", state="working")
        fleet.session("runner", "headless", parent_id="me", spawned=True)
        fleet.session("reader", parent_id=parent, state="working")
        for number in range(rooms):
            fleet.room(f"room-{number}", ["me", "runner", "reader", "swamped"])
        fleet.room("hall", ["me", *siblings])
        for sibling in siblings:
            fleet.post(f"topic/{sibling}", sibling)
            fleet.jail(sibling, "crowd")
            for party in (*CALLERS, "swamped"):
                fleet.request(sibling, party)
                fleet.request(party, sibling)
        ids = {caller: _stock_up(fleet, caller, size) for caller in CALLERS}
        for reader in (*CALLERS, "runner", "reader", "swamped"):
            # One unread message lies below all the acks, and one above them.
            first, *_, last = fleet.post(inbox_of(reader), "child", size + 2)
            unread = () if reader == "runner" else (first.seq, last.seq)
            fleet.read_all(reader, inbox_of(reader), but=unread)
    return Fleet(database, ids)


def _stock_up(fleet, caller, size):
    failed, task, *_ = fleet.queue(f"of-{caller}", caller, size, failed=1)
    fleet.queue(coding := f"coding-of-{caller}", caller, size, failed=size)
    queue = fleet.store.queues.get(coding)
    workspace = Workspace(coding, coding, "/srv", "moot/night", landmark="c0")
    baseline = Baseline("passed")
    fleet.store.queues.save(queue, evolve(queue, workspace=workspace, baseline=baseline))
    return {
        "$coding": coding,
        "$asked": fleet.request(caller, "child"),
        "$owed": fleet.request("child", caller),
        "$approval": fleet.approval("me"),
        "$to_deny": fleet.approval("me"),
        "$message": fleet.post(inbox_of("child"), caller, body="needle")[0].id,
        "$jailed": fleet.jail("child", "stranger"),
        "$unwanted": fleet.jail("child", "stranger"),
        "$queue": f"of-{caller}",
        "$failed": failed,
        "$task": task,
        "$scheduled": fleet.schedule(caller, "child", 1e6),
        "$inbox": inbox_of(caller),
    }


class _Agents(Agents):
    """Every run ends at once, and well."""

    def manages(self, session):
        self.scripts.setdefault(session.name)
        return session.mode != "external"

    async def run_job(self, order):
        return JobResult()


@asynccontextmanager
async def open_fleet(fleet, folder):
    """A daemon's runtime on a copy of the fleet, once its start is over."""
    home = Home(folder)
    home.create()
    url = fleet.database if isinstance(fleet.database, str) else ""
    if not url:
        shutil.copy(fleet.database, home.database)
    Path(home.config).write_text(f'{_SETTINGS}{_NO_STALLS}\n[storage]\nurl = "{url}"')
    numbers = count()
    ids = {"new_id": lambda: f"id-{next(numbers):04}"}
    async with open_virtual(folder, _Agents(), stop_daemon=lambda: None, **ids) as runtime:
        services_of(runtime).gateway.open(GatewayAddress(origins=["http://localhost"]))
        await come_to_rest()
        yield runtime


async def come_to_rest():
    """Long enough on the virtual clock for all that a call sets off, even by a timer."""
    await trio.sleep(600)
