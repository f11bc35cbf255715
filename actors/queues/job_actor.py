"""Runs the stored jobs of this machine, and ends the waits for any job."""

from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Protocol, runtime_checkable

import trio
from attrs import field, frozen

from ...storage.errors import MootError
from ...storage.jobs import Job, JobResult, JobSpec
from ...storage.store import Store
from ..kernel.actor import Actor, Until, logger
from ..kernel.mailbox import Mailbox, Reply
from ..kernel.registry import Registry
from ..sessions.context import Context
from ..writer.environments import EnvironmentStore
from ..writer.storage import Storage
from .job_results import finish_job
from .slots import is_present

_RESULTS_KEPT = 16
_RETRY_SECONDS = 1
_LONGEST_WAIT_SECONDS = 120


@frozen
class JobOrder:
    """A job with the variables that it needs. They are as in a `Launch`."""

    id: str
    spec: JobSpec
    env: dict[str, str] = field(factory=dict[str, str], repr=False)
    environment: dict[str, str] = field(factory=dict[str, str], repr=False)
    path: str = ""


def order_for(job: Job, files: EnvironmentStore) -> JobOrder:
    chosen, inherited = job.environment.chosen, job.environment.inherited
    return JobOrder(job.id, job.spec, files.read(*chosen), files.read(inherited), job.path)


@runtime_checkable
class JobRunner(Protocol):
    """A launcher that can also do git work."""

    async def run_job(self, order: JobOrder) -> JobResult:
        """Carries a job out. If it is cancelled, any command that it started is ended."""
        ...


class RunningJobs:
    """Keeps the jobs that run on one machine in step with the list of those that should."""

    def __init__(
        self,
        nursery: trio.Nursery,
        run: Callable[[JobOrder], Awaitable[JobResult]],
        report: Callable[[str, JobResult], Awaitable[object]],
    ) -> None:
        self._nursery = nursery
        self._run = run
        self._report = report
        self._scopes: dict[str, trio.CancelScope] = {}

    @property
    def ids(self) -> list[str]:
        return list(self._scopes)

    def follow(self, listed: Collection[str], new: Collection[JobOrder]) -> None:
        """Stops the jobs that are no longer `listed`, and starts the `new` ones."""
        for id in sorted(self._scopes.keys() - set(listed)):
            self._scopes.pop(id).cancel()
        for order in new:
            self._scopes[order.id] = scope = trio.CancelScope()
            self._nursery.start_soon(self._carry_out, order, scope)

    async def _carry_out(self, order: JobOrder, scope: trio.CancelScope) -> None:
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


class JobResults:
    """Stores the results of jobs, and hands those that belong to no slot to the calls that wait.

    Those are kept in memory only, since a diff may take megabytes.
    """

    def __init__(
        self, storage: Storage, actors: Registry, conditions: Callable[[], Context]
    ) -> None:
        self._storage = storage
        self._actors = actors
        self._conditions = conditions
        self._kept: dict[str, tuple[JobSpec, JobResult]] = {}

    async def finish(self, job_id: str, result: JobResult) -> None:
        job = await self._storage.read(lambda store: store.jobs.get(job_id))
        if job and job.spec.kind in ("diff", "remove", "verify", "locate"):
            self._kept[job_id] = job.spec, result
            if len(self._kept) > _RESULTS_KEPT:
                del self._kept[next(iter(self._kept))]
        await self._storage.write(
            lambda store: finish_job(store, self._conditions(), job_id, result)
        )

    async def wait_for(self, job_id: str) -> JobResult | None:
        """Returns the result of a call's own job, or None if it does not come in time."""
        await self._until(lambda store: not store.jobs.get(job_id))
        return self._kept.pop(job_id)[1] if job_id in self._kept else None

    async def wait_for_removals(self, workspace_ids: Collection[str] | None = None) -> list[str]:
        """Waits until the machines that are present have removed these worktrees, or any.

        It returns a warning for each that was kept.
        """

        def is_awaited(spec: JobSpec) -> bool:
            is_named = workspace_ids is None or spec.workspace.id in workspace_ids
            return spec.kind == "remove" and is_named

        def are_done(store: Store) -> bool:
            context = self._conditions()
            machines = {job.machine for job in store.jobs.all() if is_awaited(job.spec)}
            machines -= set() if context.can_run_jobs else {context.machine}
            return not any(map(partial(is_present, store, context), machines))

        await self._until(are_done)
        ids = [id for id, (spec, _) in self._kept.items() if is_awaited(spec)]
        return [result.detail for _, result in map(self._kept.pop, ids) if result.status != "ok"]

    async def _until(self, holds: Callable[[Store], bool]) -> None:
        # A deletion that waits here is stored already, so no failure may pass for a refusal.
        with trio.move_on_after(_LONGEST_WAIT_SECONDS), suppress(MootError):
            await self._actors.ask(JobActor, "", Until(holds))


class JobActor(Actor):
    """Starts and stops this machine's jobs as the store lists them, and ends the waits for jobs.

    `running` outlives the actor, so that a crash of it ends no job. It is None if this runtime's
    launcher does no git work.
    """

    def __init__(
        self,
        key: str,
        mailbox: Mailbox,
        storage: Storage,
        machine: str,
        files: EnvironmentStore,
        running: RunningJobs | None,
    ) -> None:
        super().__init__(key, mailbox)
        self._storage = storage
        self._machine = machine
        self._files = files
        self._running = running

    async def act(self) -> None:
        known = set(self._running.ids if self._running else ())

        def look(store: Store) -> tuple[list[str], list[Job], list[Reply[None]]]:
            ids = store.jobs.ids_on(self._machine) if self._running else []
            new = filter(None, (store.jobs.get(id) for id in ids if id not in known))
            return ids, list(new), self.find_ended_waits(store)

        ids, new, ended = await self._storage.read(look)
        if self._running:
            self._running.follow(ids, [order_for(job, self._files) for job in new])
        for reply in ended:
            self.mailbox.answer(reply, None)
