"""A host's duties, which are its runs, processes and jobs, and the wait for a change in them."""

from hashlib import blake2s

from attrs import define, frozen

from ...storage.store import Store
from ..kernel.actor import Actor
from ..sessions.lifecycle import STOPPING
from ..writer.store_access import Storage


@frozen
class LiveRun:
    """A run on a host, which must end if `stops`. The counts grow with each hint and interrupt."""

    run_id: str
    stops: bool
    hints: int
    interrupts: int


@frozen
class Process:
    """An external session's process. `born` is 0 if only its own machine can know that."""

    session_id: str
    pid: int
    born: float


@frozen
class Duties:
    """All that a host has to run or watch. Any other run on that host is over or abandoned."""

    runs: tuple[LiveRun, ...]
    processes: tuple[Process, ...]
    jobs: tuple[str, ...]

    @property
    def version(self) -> str:
        return blake2s(repr(self).encode(), digest_size=8).hexdigest()


def duties_on(store: Store, machine: str) -> Duties:
    """Return the runs, watched processes and jobs that a machine is responsible for."""
    runs, sessions = store.runs.on_machine(machine), store.hosts.sessions_with_processes_on(machine)
    return Duties(
        tuple(LiveRun(run.id, run.intent in STOPPING, run.hints, run.interrupts) for run in runs),
        tuple(Process(session.id, session.pid, session.pid_born) for session in sessions),
        tuple(store.jobs.ids_on(machine)),
    )


@define(eq=False, slots=False)
class HostActor(Actor):
    """The actor that serves the waits on one machine's duties. Its key is the machine."""

    _storage: Storage

    async def act(self) -> None:
        if self.mailbox.has_waiters:
            for reply in await self._storage.read(self.find_ended_waits):
                self.mailbox.answer(reply, None)
