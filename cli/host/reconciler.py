"""Keeps this machine's runs in step with the daemon's list of them."""

import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from weakref import WeakValueDictionary

import trio
from attrs import evolve

from ...actors.api.methods.hosts import Order, Orders
from ...actors.base.codec import converter, load
from ...actors.base.processes import process_start_stamp
from ...actors.base.version import VERSION
from ...actors.config.settings import Config, load_config, seconds
from ...actors.handles.handle import Handle
from ...actors.hosts.host_actor import Process
from ...actors.kernel.actor import logger
from ...actors.kernel.nurseries import open_background
from ...actors.queues.job_actor import JobOrder, RunningJobs
from ...actors.runtime.launcher import Launch, Launcher, job_runner_of
from ...actors.supervisor.process_watcher import wait_for_exit
from ...gateway.client.endpoint import Endpoint, Json
from ...storage.errors import MootError
from ...storage.jobs import JobResult
from ...storage.records import Workspace
from .daemon_client import RetryingClient
from .hosted_run import OrderedRun, end_abandoned_run, find_local_runs

Work = Callable[[], Awaitable[None]]

_WAIT_SECONDS = 10  # a silent connection is noticed soon after this
_ONLY_PROFILES = "runs only its own profiles, unless it sets [host] allow_commands"


async def attend(
    endpoint: Endpoint, launcher: Launcher, name: str, folder: str, on_work: Callable[[bool], None]
) -> None:
    """Carry out the daemon's orders until it refuses. A standby has no `name` or `folder`.

    After each poll, `on_work` is told whether this machine has any runs or jobs.
    """
    async with open_background() as nursery:
        await Reconciler(endpoint, launcher, name, folder, nursery).run(on_work)


class Reconciler:
    """The loop that polls the daemon, and starts and stops runs, jobs and process watches."""

    def __init__(
        self, endpoint: Endpoint, launcher: Launcher, name: str, folder: str, nursery: trio.Nursery
    ) -> None:
        self._endpoint, self._home = endpoint, endpoint.home
        self._launcher, self._nursery = launcher, nursery
        self._name, self._folder = name, folder
        self._client = RetryingClient(endpoint, nursery)
        self._machine = endpoint.home.machine_id()
        self._config, self._config_error = load_config(endpoint.home.config), ""
        self._runs: dict[str, OrderedRun] = {}
        self._jobs = RunningJobs(nursery, self._run_job, self._finish_job)
        self._watches: dict[Process, trio.CancelScope] = {}
        self._session_locks: WeakValueDictionary[str, trio.StrictFIFOLock] = WeakValueDictionary()

    async def run(self, on_work: Callable[[bool], None]) -> None:
        """End abandoned runs, then keep runs, jobs and watches in line with the daemon's orders."""
        orders = await self._poll(version="")
        logger.info("%s takes runs from %s.", self._name or "This standby", self._endpoint.where)
        found = find_local_runs(self._home)
        for run_id in found.keys() - {live.run_id for live in orders.runs}:
            end = partial(self._end_abandoned, run_id, found[run_id])
            await self._nursery.start(self._run_in_order, found[run_id], end)
        while True:
            on_work(bool(orders.runs or orders.jobs))
            self._reload_config()
            await self._reconcile_runs(orders)
            self._jobs.follow(orders.jobs, orders.job_orders)
            self._reconcile_watches(orders.processes)
            try:
                orders = await self._poll(orders.version)
            except MootError as error:
                if error.code == "forbidden":  # this host was removed, and its runs abandoned
                    for run in self._runs.values():
                        run.release()
                    for run in self._runs.values():
                        await run.is_over.wait()
                raise

    async def _end_abandoned(self, run_id: str, session_id: str) -> None:
        """End a run that the daemon no longer lists, and report its exit if there is one."""
        grace = seconds(self._config.sessions.stop_grace)
        if exit := await end_abandoned_run(self._home, run_id, session_id, grace):
            report = {"run_id": run_id, "exit": converter.unstructure(exit)}
            with suppress(MootError):  # the daemon only counts what it used
                await self._call("host.settle", report)

    async def _poll(self, version: str) -> Orders:
        """Say what this host can run, and wait a while for orders that differ from `version`."""
        itself = {"name": self._name, "hostname": socket.gethostname(), "release": VERSION}
        offer = {"agents": list(self._config.agents)}
        offer |= {"allows_commands": self._config.host.allow_commands}
        known = [*self._runs, *self._jobs.ids]
        wait = {"version": version, "known": known, "timeout": _WAIT_SECONDS}
        return load(await self._call("host.attend", itself | offer | wait), Orders)

    async def _call(self, method: str, params: Json) -> Json:
        return await self._client.call(method, params | {"machine": self._machine})

    def _reload_config(self) -> None:
        """Read config.toml again. If it is invalid, keep the old settings and log that once."""
        try:
            self._config, self._config_error = load_config(self._home.config), ""
        except MootError as error:
            if error.message != self._config_error:
                logger.error("The old settings stay. %s", error)
            self._config_error = error.message

    async def _reconcile_runs(self, orders: Orders) -> None:
        """Release the runs that are no longer listed, start new ones, and pass on signals."""
        for run_id in self._runs.keys() - {live.run_id for live in orders.runs}:
            self._runs.pop(run_id).release()
        for order in orders.orders:
            launch, refusal = self._launch_of(order), _refusal_of(order, self._config)
            run = OrderedRun(self._home, self._launcher, self._call, launch, refusal)
            self._runs[order.run_id] = run
            work = partial(run.carry_out, order.log_end)
            await self._nursery.start(self._run_in_order, order.session.id, work)
        for live in orders.runs:
            if run := self._runs.get(live.run_id):
                await run.apply_signals(live)

    async def _run_in_order(
        self, session_id: str, work: Work, task_status: trio.TaskStatus[None]
    ) -> None:
        """Run `work` after the session's earlier work: an abandoned run must end first."""
        lock = self._session_locks.setdefault(session_id, trio.StrictFIFOLock())
        task_status.started()
        async with lock:
            await work()

    def _launch_of(self, order: Order) -> Launch:
        session, own = order.session, self._endpoint.with_token(order.token)
        if worktree := order.worktree:
            worktree = evolve(worktree, workspace=self._with_default_folder(worktree.workspace))
        launch = Launch(
            evolve(session, cwd=session.cwd or self._folder),
            order.run_id,
            order.prompt,
            Handle(RetryingClient(own, self._nursery)),
            order.token,
            self._config.agents.get(session.agent),
            env=order.env,
            stop_grace=seconds(self._config.sessions.stop_grace),
            worktree=worktree,
            model=order.model,
            allow=order.allow,
            budget_left=order.budget_left,
        )
        if self._name:  # only a standby uses the creator's PATH and variables
            return launch
        return evolve(launch, path=order.path, environment=order.environment)

    def _with_default_folder(self, workspace: Workspace) -> Workspace:
        return evolve(workspace, folder=workspace.folder or self._folder)

    async def _run_job(self, order: JobOrder) -> JobResult:
        """Run a job, or refuse it if it needs commands that this host does not allow."""
        workspace = self._with_default_folder(order.spec.workspace)
        runner = job_runner_of(self._launcher)
        assert runner
        has_commands = order.env or workspace.setup or workspace.check
        if self._name and has_commands and not self._config.host.allow_commands:
            return JobResult("error", f"The host {self._name} {_ONLY_PROFILES}.")
        return await runner.run_job(evolve(order, spec=evolve(order.spec, workspace=workspace)))

    async def _finish_job(self, job_id: str, result: JobResult) -> None:
        outcome = converter.unstructure(result)
        await self._call("host.finish_job", {"job_id": job_id, "outcome": outcome})

    def _reconcile_watches(self, processes: tuple[Process, ...]) -> None:
        """Watch exactly these processes for their exit."""
        for process in self._watches.keys() - processes:
            self._watches.pop(process).cancel()
        for process in set(processes) - self._watches.keys():
            self._watches[process] = scope = trio.CancelScope()
            self._nursery.start_soon(self._report_death, process, scope)

    async def _report_death(self, process: Process, scope: trio.CancelScope) -> None:
        """Wait for a process to exit and tell the daemon, unless `scope` is cancelled first."""
        with scope, suppress(MootError):
            await wait_for_exit(process.pid, process.born or process_start_stamp(process.pid))
            death = {"session_id": process.session_id, "pid": process.pid}
            await self._call("host.process_died", death)


def _refusal_of(order: Order, config: Config) -> str:
    """Return why this machine will not start an ordered run, or ""."""
    session = order.session
    host = f"the host {session.host}" if session.host else "the standby"
    if session.agent and session.agent not in config.agents:
        return f"{host} has no profile {session.agent}"
    # A variable such as BASH_ENV or LD_PRELOAD is as good as a command.
    has_commands = order.env or order.allow or not session.agent
    has_commands = has_commands or (order.worktree and order.worktree.workspace.check)
    if session.host and has_commands and not config.host.allow_commands:
        return f"{host} {_ONLY_PROFILES}"
    return ""
