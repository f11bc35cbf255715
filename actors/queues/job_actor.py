"""Running this machine's git jobs, storing their results, and waiting for any job."""

from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Protocol, runtime_checkable

import trio
from attrs import define, field, frozen

from ...storage.errors import MootError
from ...storage.jobs import Job, JobResult, JobSpec
from ...storage.store import Store
from ..kernel.actor import Actor, Until, logger
from ..kernel.mailbox import Reply
from ..kernel.registry import Registry
from ..sessions.transaction_context import Context
from ..writer.environments import EnvironmentStore
from ..writer.store_access import Storage
from .job_results import finish_job
from .slots import is_present

_RESULTS_KEPT = 16
_RETRY_SECONDS = 1
_LONGEST_WAIT_SECONDS = 120

_FinishedJob = tuple[JobSpec, JobResult]


@frozen
class JobOrder:
    """A job with the variables that it needs. They are as in a `Launch`."""

    id: str
    spec: JobSpec
    env: dict[str, str] = field(factory=dict[str, str], repr=False)
    environment: dict[str, str] = field(factory=dict[str, str], repr=False)
    path: str = ""


def order_for(job: Job, environments: EnvironmentStore) -> JobOrder:
    chosen = environments.read(*job.environment.chosen)
    inherited = environments.read(job.environment.inherited)
    return JobOrder(job.id, job.spec, chosen, inherited, job.path)


@runtime_checkable
class JobRunner(Protocol):
    """A launcher that can also do git work."""

    async def run_job(self, order: JobOrder) -> JobResult:
        """Carry a job out. If it is cancelled, any command that it started is ended."""
        ...


@define(eq=False)
class RunningJobs:
    """The jobs that are running on one machine, each in a task of its own."""

    _nursery: trio.Nursery
    _run: Callable[[JobOrder], Awaitable[JobResult]]
    _report: Callable[[str, JobResult], Awaitable[object]]
    _scopes: dict[str, trio.CancelScope] = field(factory=dict[str, trio.CancelScope], init=False)

    @property
    def ids(self) -> list[str]:
        return list(self._scopes)

    def follow(self, listed: Collection[str], new: Collection[JobOrder]) -> None:
        """Stop the jobs that are no longer `listed`, and start the `new` ones."""
        for id in sorted(self._scopes.keys() - set(listed)):
            self._scopes.pop(id).cancel()
        for order in new:
            self._scopes[order.id] = scope = trio.CancelScope()
            self._nursery.start_soon(self._run_and_report, order, scope)

    async def _run_and_report(self, order: JobOrder, scope: trio.CancelScope) -> None:
        """Run a job, and report its result until that succeeds or `scope` is cancelled."""
        with scope:
            try:
                result = await self._run(order)
            except Exception as error:
                logger.exception("The job `%s` raised", order.spec.kind)
                result = JobResult("error", f"moot hit a bug of its own ({error!r}).")
            while True:
                try:
                    await self._report(order.id, result)
                    return
                except MootError as error:
                    logger.warning("Cannot store the result of a job for now: %s", error)
                await trio.sleep(_RETRY_SECONDS)


@define(eq=False)
class JobResults:
    """The receiver of job results. Those for a waiting call stay in memory, as diffs are big."""

    _storage: Storage
    _actors: Registry
    _context: Callable[[], Context]
    _kept: dict[str, _FinishedJob] = field(factory=dict[str, _FinishedJob], init=False)

    async def finish(self, job_id: str, result: JobResult) -> None:
        """Apply a job's result, and keep it in memory if a call may be waiting for it."""
        job = await self._storage.read(lambda store: store.jobs.get(job_id))
        if job and job.spec.kind in ("diff", "remove", "verify", "locate", "resolve"):
            self._kept[job_id] = job.spec, result
            if len(self._kept) > _RESULTS_KEPT:
                del self._kept[next(iter(self._kept))]
        await self._storage.write(lambda store: finish_job(store, self._context(), job_id, result))

    async def wait_for(self, job_id: str) -> JobResult | None:
        """Return the result of a call's own job, or None if it does not come in time."""
        await self._wait_until(lambda store: not store.jobs.get(job_id))
        return self._kept.pop(job_id)[1] if job_id in self._kept else None

    async def wait_for_removals(self, workspace_ids: Collection[str] | None = None) -> list[str]:
        """Wait until the machines that are present have removed these worktrees, or any.

        Return a warning for each worktree that was kept.
        """

        def is_awaited(spec: JobSpec) -> bool:
            is_named = workspace_ids is None or spec.workspace.id in workspace_ids
            return spec.kind == "remove" and is_named

        def are_done(store: Store) -> bool:
            context = self._context()
            machines = {job.machine for job in store.jobs.all() if is_awaited(job.spec)}
            machines -= set() if context.can_run_jobs else {context.machine}
            return not any(map(partial(is_present, store, context), machines))

        await self._wait_until(are_done)
        ids = [id for id, (spec, _) in self._kept.items() if is_awaited(spec)]
        return [result.detail for _, result in map(self._kept.pop, ids) if result.status != "ok"]

    async def _wait_until(self, holds: Callable[[Store], bool]) -> None:
        # A deletion that waits here is stored already, so an error must not suggest that it failed.
        with trio.move_on_after(_LONGEST_WAIT_SECONDS), suppress(MootError):
            await self._actors.ask(JobActor, "", Until(holds))


@define(eq=False, slots=False)
class JobActor(Actor):
    """The actor that starts and stops this machine's jobs, and ends the waits for any job.

    `running` outlives the actor, so that a crash of it ends no job. It is None if this runtime's
    launcher does no git work.
    """

    _storage: Storage
    _machine: str
    _environments: EnvironmentStore
    _running: RunningJobs | None

    async def act(self) -> None:
        known = set(self._running.ids if self._running else ())

        def read_jobs(store: Store) -> tuple[list[str], list[Job], list[Reply[None]]]:
            ids = store.jobs.ids_on(self._machine) if self._running else []
            new = filter(None, (store.jobs.get(id) for id in ids if id not in known))
            return ids, list(new), self.find_ended_waits(store)

        ids, new, ended = await self._storage.read(read_jobs)
        if self._running:
            self._running.follow(ids, [order_for(job, self._environments) for job in new])
        for reply in ended:
            self.mailbox.answer(reply, None)
