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
from .daemon_client import Link
from .hosted_run import OrderedRun, end_abandoned_run, runs_in

_WAIT_SECONDS = 10  # a link that has gone silent is noticed soon after this


async def attend(endpoint: Endpoint, launcher: Launcher, name: str, folder: str) -> None:
    """Ends only if the daemon refuses it. A standby daemon has no `name`, and no `folder`."""
    async with open_background() as nursery:
        await _Attendant(endpoint, launcher, name, folder, nursery).attend()


class _Attendant:
    def __init__(
        self,
        endpoint: Endpoint,
        launcher: Launcher,
        name: str,
        folder: str,
        nursery: trio.Nursery,
    ) -> None:
        self._endpoint = endpoint
        self._launcher = launcher
        self._name = name
        self._folder = folder
        self._nursery = nursery
        self._link = Link(endpoint, nursery)
        self._machine = endpoint.home.machine_id()
        self._config = load_config(endpoint.home.config)
        self._complaint = ""
        self._runs: dict[str, OrderedRun] = {}
        self._jobs = RunningJobs(nursery, self._run_job, self._finish_job)
        self._watches: dict[Process, trio.CancelScope] = {}
        self._turns: WeakValueDictionary[str, trio.StrictFIFOLock] = WeakValueDictionary()

    async def attend(self) -> None:
        orders = await self._ask(version="")
        logger.info("%s takes runs from %s.", self._name or "This standby", self._endpoint.where)
        found = runs_in(self._endpoint.home)
        for run_id in found.keys() - {live.run_id for live in orders.runs}:
            end = partial(self._end_stray, run_id, found[run_id])
            await self._nursery.start(self._in_its_turn, found[run_id], end)
        while True:
            self._read_the_config()
            await self._follow(orders)
            self._jobs.follow(orders.jobs, orders.job_orders)
            self._watch(orders.processes)
            try:
                orders = await self._ask(orders.version)
            except MootError as error:
                if error.code == "forbidden":  # it has been removed, so its runs are given up
                    await self._stop_all_runs()
                raise

    async def _end_stray(self, run_id: str, session_id: str) -> None:
        grace = seconds(self._config.sessions.stop_grace)
        if exit := await end_abandoned_run(self._endpoint.home, run_id, session_id, grace):
            report = {"run_id": run_id, "exit": converter.unstructure(exit)}
            with suppress(MootError):  # the daemon only counts what it used
                await self._call("host.settle", report)

    async def _stop_all_runs(self) -> None:
        for run in self._runs.values():
            run.release()
        for run in self._runs.values():
            await run.wait_until_over()

    async def _ask(self, version: str) -> Orders:
        itself = {"name": self._name, "hostname": socket.gethostname(), "release": VERSION}
        offer = {"agents": list(self._config.agents)}
        offer |= {"allows_commands": self._config.host.allow_commands}
        known = [*self._runs, *self._jobs.ids]
        wait = {"version": version, "known": known, "timeout": _WAIT_SECONDS}
        return load(await self._call("host.attend", itself | offer | wait), Orders)

    async def _call(self, method: str, params: Json) -> Json:
        return await self._link.call(method, params | {"machine": self._machine})

    def _read_the_config(self) -> None:
        try:
            self._config, self._complaint = load_config(self._endpoint.home.config), ""
        except MootError as error:
            if error.message != self._complaint:
                logger.error("The old settings stay. %s", error)
            self._complaint = error.message

    async def _follow(self, orders: Orders) -> None:
        for run_id in self._runs.keys() - {live.run_id for live in orders.runs}:
            self._runs.pop(run_id).release()
        for order in orders.orders:
            run = self._runs[order.run_id] = OrderedRun(
                self._endpoint.home,
                self._launcher,
                self._call,
                self._launch_of(order),
                _refusal_of(order, self._config),
            )
            work = partial(run.carry_out, order.log_end)
            await self._nursery.start(self._in_its_turn, order.session.id, work)
        for live in orders.runs:
            if run := self._runs.get(live.run_id):
                await run.heed(live)

    async def _in_its_turn(
        self,
        session_id: str,
        work: Callable[[], Awaitable[None]],
        task_status: trio.TaskStatus[None],
    ) -> None:
        """A run that was given up has to be gone before the session's next one starts here."""
        turn = self._turns.setdefault(session_id, trio.StrictFIFOLock())
        task_status.started()
        async with turn:
            await work()

    def _launch_of(self, order: Order) -> Launch:
        session, own = order.session, self._endpoint.with_token(order.token)
        launch = Launch(
            evolve(session, cwd=session.cwd or self._folder),
            order.run_id,
            order.prompt,
            Handle(Link(own, self._nursery)),
            order.token,
            self._config.agents.get(session.agent),
            env=order.env,
            stop_grace=seconds(self._config.sessions.stop_grace),
            worktree=order.worktree
            and evolve(order.worktree, workspace=self._located(order.worktree.workspace)),
            model=order.model,
            allow=order.allow,
        )
        if self._name:
            return launch
        return evolve(launch, path=order.path, environment=order.environment)

    def _located(self, workspace: Workspace) -> Workspace:
        return evolve(workspace, folder=workspace.folder or self._folder)

    async def _run_job(self, order: JobOrder) -> JobResult:
        workspace, runner = self._located(order.spec.workspace), job_runner_of(self._launcher)
        assert runner
        has_commands = order.env or workspace.setup or workspace.check
        if self._name and has_commands and not self._config.host.allow_commands:
            return JobResult("error", f"{_only_its_profiles(f'The host {self._name}')}.")
        return await runner.run_job(evolve(order, spec=evolve(order.spec, workspace=workspace)))

    async def _finish_job(self, job_id: str, result: JobResult) -> None:
        outcome = converter.unstructure(result)
        await self._call("host.finish_job", {"job_id": job_id, "outcome": outcome})

    def _watch(self, processes: tuple[Process, ...]) -> None:
        for process in self._watches.keys() - processes:
            self._watches.pop(process).cancel()
        for process in set(processes) - self._watches.keys():
            self._watches[process] = scope = trio.CancelScope()
            self._nursery.start_soon(self._report_death, process, scope)

    async def _report_death(self, process: Process, scope: trio.CancelScope) -> None:
        with scope, suppress(MootError):
            await wait_for_exit(process.pid, process.born or process_start_stamp(process.pid))
            death = {"session_id": process.session_id, "pid": process.pid}
            await self._call("host.process_died", death)


def _refusal_of(order: Order, config: Config) -> str:
    """A variable such as BASH_ENV or LD_PRELOAD is as good as a command."""
    session = order.session
    host = f"the host {session.host}" if session.host else "the standby"
    if session.agent and session.agent not in config.agents:
        return f"{host} has no profile {session.agent}"
    has_commands = order.env or order.allow or not session.agent
    has_commands = has_commands or (order.worktree and order.worktree.workspace.check)
    if session.host and has_commands and not config.host.allow_commands:
        return _only_its_profiles(host)
    return ""


def _only_its_profiles(host: str) -> str:
    return f"{host} runs only its own profiles, unless it sets [host] allow_commands"
