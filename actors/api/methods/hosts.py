"""Listing hosts, and what a host asks and reports."""

from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import trio
from attrs import evolve, field, frozen

from ....storage.errors import MootError
from ....storage.hosts import Host, name_of_daemon
from ....storage.jobs import JobResult
from ....storage.records import Budget, Run, Session, Worktree
from ....storage.store import Store
from ...base.session_logs import SessionLog
from ...base.validation import check_host_name, check_machine
from ...config.settings import seconds
from ...hosts.host_actor import HostActor, LiveRun, Process, duties_on
from ...hosts.registration import HostInfo, all_hosts, is_registered, register_host
from ...kernel.actor import Until
from ...queues.job_actor import JobOrder, order_for
from ...sessions import events
from ...sessions.lifecycle import Exit
from ...sessions.state_changes import end_unless_revived
from ...sessions.views import SessionInfo, details_of
from ...wakes.runs import count_late_report, settle_run
from ..caller import Caller, invalid
from ..services import Services
from .base import Call, Done, Label, Query, Wait, Write, method

Machine = Annotated[str, check_machine]

_CALLS_PER_LEASE = 4
_ORDERS_AT_ONCE = 20
_JOBS_AT_ONCE = 2  # each may carry an answer of several megabytes


@frozen
class Hosts:
    hosts: tuple[HostInfo, ...]


@method("host.list", also=["viewer", "host"], spans_projects=True, slow=True)
class ListHosts(Query[Hosts]):
    """Lists the machines that carry out runs, by name. A host sees those with its token."""

    def read(self, store: Store, caller: Caller) -> Hosts:
        hosts = all_hosts(store)
        if caller.role == "host":
            own = {host.name for host in store.hosts.all() if host.token_name == caller.grant.name}
            hosts = [host for host in hosts if host.name in own]
        return Hosts(tuple(hosts))


@method("host.remove", "operator")
class RemoveHost(Write[Done]):
    """Forgets a host, and abandons its runs. Any host's token may then take its name."""

    name: Label

    def apply(self, store: Store, caller: Caller) -> Done:
        host = store.hosts.get(self.name)
        if host is None or host.is_a_daemon:
            raise MootError("unknown-host", "No host of that name has connected. See `moot hosts`.")
        store.hosts.remove(host)
        for job in store.jobs.all():
            if (job.machine, job.spec.kind) == (host.machine, "remove"):
                store.jobs.remove(job.id)
        store.timers.cancel("host-lease", host.machine)
        caller.audit(f"removed the host {host.name}", store)
        return Done()


@frozen
class Order:
    """An order to start a run. Its output continues the session's log at `log_end`.

    Only a standby daemon gets a `path` and an `environment`. A host has its own.
    """

    run_id: str
    session: SessionInfo
    prompt: str
    token: str = field(repr=False)
    log_end: int
    env: tuple[str, ...] = field(default=(), repr=False)
    path: str = ""
    environment: dict[str, str] = field(factory=dict[str, str], repr=False)
    worktree: Worktree | None = None
    model: str = ""
    allow: tuple[str, ...] = ()
    budget_left: Budget | None = None


@frozen
class Orders:
    """What a host has to attend to: its live runs, its processes to watch and its git jobs.

    `orders` are for the first few of the `runs` that the host did not know, and `job_orders`
    likewise for its `jobs`.
    """

    version: str
    runs: tuple[LiveRun, ...]
    orders: tuple[Order, ...]
    processes: tuple[Process, ...]
    jobs: tuple[str, ...] = ()
    job_orders: tuple[JobOrder, ...] = ()


@method("host.attend", "host", also=["operator"])
class Attend(Wait[Orders]):
    """Renews a host's lease, and returns its runs once they differ from those of `version`.

    It returns sooner if `known` lacks one of them, and at the latest after a quarter of the lease.
    `machine` is the id in the host's state folder. A standby daemon gives no `name`.
    """

    machine: Machine
    name: str = ""
    version: Label = ""
    known: Sequence[Label] = ()
    hostname: Label = ""
    release: Label = ""
    agents: Sequence[Label] = ()
    allows_commands: bool = False

    async def run(self, caller: Caller) -> Orders:
        services, host = caller.services, self._host_record(caller)
        if not await services.storage.read(lambda store: is_registered(store, host)):
            orders = await caller.write(lambda store: self._register(store, caller, host))
            services.host_contacts.record(self.machine)
            return orders
        with services.host_contacts.while_open(self.machine):
            duties = await services.storage.read(lambda store: duties_on(store, self.machine))
            if {*(run.run_id for run in duties.runs), *duties.jobs} <= set(self.known):
                longest = seconds(services.config.liveness.host_lease) / _CALLS_PER_LEASE
                with self.timeout_scope(), trio.move_on_after(longest):
                    await services.actors.ask(HostActor, self.machine, Until(self._has_new_duties))
            return await services.storage.read(lambda store: self._collect_orders(store, caller))

    def _has_new_duties(self, store: Store) -> bool:
        return duties_on(store, self.machine).version != self.version

    def _host_record(self, caller: Caller) -> Host:
        if self.name or caller.is_restricted:
            check_host_name(self.name)
        if self.machine == caller.services.machine:
            raise MootError("host-taken", "That is the state folder of the daemon that leads.")
        projects = () if caller.grant.project is None else (caller.grant.project,)
        identity = (self.name or name_of_daemon(self.machine), self.machine, caller.grant.name)
        features = (self.hostname, self.release, tuple(self.agents), self.allows_commands)
        return Host(*identity, projects, *features)

    def _register(self, store: Store, caller: Caller, host: Host) -> Orders:
        register_host(store, caller.config, host)
        return self._collect_orders(store, caller)

    def _collect_orders(self, store: Store, caller: Caller) -> Orders:
        """Return the host's duties, with orders for a batch of its new runs and jobs."""
        host = caller.own_host(store, self.machine)
        duties, known = duties_on(store, self.machine), set(self.known)
        runs = store.runs.on_machine(self.machine)
        new = [run for run in runs if run.id not in known][:_ORDERS_AT_ONCE]
        sessions = store.sessions.get_all([run.session_id for run in new])
        orders = tuple(_make_order(caller.services, sessions[run.session_id], run) for run in new)
        jobs = [store.jobs.get(id) for id in duties.jobs if id not in known][:_JOBS_AT_ONCE]
        new_jobs = tuple(order_for(job, caller.services.environments.store) for job in jobs if job)
        if not host.is_a_daemon:  # a host has its own variables
            new_jobs = tuple(evolve(order, environment={}, path="") for order in new_jobs)
        return Orders(duties.version, duties.runs, orders, duties.processes, duties.jobs, new_jobs)


def _make_order(services: Services, session: Session, run: Run) -> Order:
    """Build a run's order. Only a session without a host gets its inherited environment."""
    files = services.environments.store
    order = Order(
        run.id,
        details_of(session),
        run.prompt,
        services.tokens.of_run(session, run.number),
        SessionLog(services.home, session.id).end(),
        files.chosen_for(session),
        worktree=session.worktree,
        model=session.model,
        allow=session.allow,
        budget_left=run.budget_left,
    )
    if session.host:
        return order
    return evolve(order, path=session.path, environment=files.read(session.environment.inherited))


def _own_run(store: Store, caller: Caller, machine: str, run_id: str) -> Run | None:
    """Return a live run of the caller's host, or None if it has ended or was abandoned."""
    caller.own_host(store, machine)
    return store.runs.with_id(machine, run_id)


@frozen
class Logged:
    """The `end` of the daemon's copy of the log. Without one, it takes no more of this run."""

    end: int | None = None


@method("host.log", "host", also=["operator"])
class AppendToLog(Call[Logged]):
    """Passes on the output of a host's live run, in Base64.

    It takes only what continues its own log, which skips ahead to the `oldest` offset that the
    host still has.
    """

    machine: Machine
    run_id: Label
    offset: int
    data: str
    oldest: int = 0

    async def run(self, caller: Caller) -> Logged:
        try:
            data = b64decode(self.data, validate=True)
        except ValueError:
            raise invalid("data: It is not Base64.") from None
        if run := await caller.read(lambda s: _own_run(s, caller, self.machine, self.run_id)):
            log = SessionLog(caller.services.home, run.session_id)
            with suppress(OSError):  # a full disk costs the log, not the run
                log.skip_to(self.oldest)
                return Logged(log.put(self.offset, data))
        return Logged()


@method("host.settle", "host", also=["operator"])
class SettleRun(Write[Done]):
    """Says how a run on the host has ended.

    For one that is over, it does nothing. Of one that was abandoned, it counts only the usage.
    """

    machine: Machine
    run_id: Label
    exit: Exit

    def apply(self, store: Store, caller: Caller) -> Done:
        if run := _own_run(store, caller, self.machine, self.run_id):
            settle_run(store, caller.context(), run.session_id, run.id, self.exit)
        else:
            count_late_report(store, self.machine, self.run_id, self.exit)
        return Done()


@method("host.finish_job", "host", also=["operator"])
class FinishJob(Call[Done]):
    """Gives the result of one of the host's jobs. For one that was cancelled, it does nothing."""

    machine: Machine
    job_id: Label
    outcome: JobResult

    async def run(self, caller: Caller) -> Done:
        def is_own_job(store: Store) -> bool:
            caller.own_host(store, self.machine)
            job = store.jobs.get(self.job_id)
            return job is not None and job.machine == self.machine

        if await caller.read(is_own_job):
            await caller.services.job_results.finish(self.job_id, self.outcome)
        return Done()


@method("host.process_died", "host", also=["operator"])
class ProcessDied(Write[Done]):
    """Says that the process of an external session on the host's machine has died."""

    machine: Machine
    session_id: Label
    pid: int

    def apply(self, store: Store, caller: Caller) -> Done:
        caller.own_host(store, self.machine)
        session = store.sessions.get(self.session_id)
        if session and session.pid and (session.machine, session.pid) == (self.machine, self.pid):
            end_unless_revived(store, caller.context(), session, events.process_died())
        return Done()
