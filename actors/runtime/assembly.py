"""Builds a runtime from the bottom up, and gives each part what it needs."""

import math
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any, get_args

import orjson
import trio
from attrs import frozen

from ...storage.addresses import DAEMON_TOPIC
from ...storage.records import DAEMON, Draft, Run, Sender, Session, Timer, TimerKind
from ...storage.store import Store
from ..api.caller import Caller
from ..api.services import Gateway, Services
from ..api.tokens import Tokens
from ..attention.alerter import Alerter
from ..attention.alerts import Target, targets_of
from ..base.home import Home
from ..base.validation import normalize_origin
from ..config.settings import Settings, seconds
from ..handles.dispatch import InProcess
from ..handles.handle import Handle
from ..hosts.host_actor import HostActor
from ..hosts.registration import check_host_lease
from ..kernel.actor import logger
from ..kernel.clock import Clock, uptime
from ..kernel.registry import Registry
from ..mail import approvals, scheduling
from ..mail.claims import Claims
from ..mail.no_mail_flags import NoMailFlags
from ..mail.page import Page
from ..queues import timers as queue_timeouts
from ..queues.cancelled_takes import Takes
from ..queues.job_actor import JobActor, JobResults, RunningJobs
from ..queues.queue_actor import QueueActor, QueueWatchList
from ..sessions import timers
from ..sessions.context import Context
from ..sessions.stalls import ActivitySaver, StallDetector
from ..sessions.views import details_for_launcher
from ..streams.room_actor import Members, RoomActor
from ..streams.stream_actor import StreamActor
from ..supervisor.last_contact import LastContact
from ..supervisor.open_waits import DeletionWatches, OpenWaitTracker
from ..supervisor.process_watcher import ProcessWatcher
from ..wakes.reachability import check_session_lease
from ..wakes.sweeper import Sweeper
from ..wakes.wake_actor import WakeActor
from ..wakes.waker import WakeDependencies, WakeLines
from ..writer.change_log import ChangeLog, CommitCounts
from ..writer.environments import environments_of
from ..writer.leader_lease import LeaderLease
from ..writer.pruner import Pruner
from ..writer.search_indexer import Indexer
from ..writer.storage import Storage
from ..writer.storage_actor import StorageActor, WriteJob, perform_separately
from ..writer.timers import TimerActor
from .commit_listener import ActorNotifier
from .launcher import Launch, Launcher, job_runner_of
from .live_runs import RunManager

_EMBEDDED_SWEEP_SECONDS = 60

_TimerHandler = Callable[[Context, Store, Timer], None]


@frozen
class Overrides:
    """What a test replaces to make a run repeatable, or to inject faults of the disk."""

    clock: Callable[[], float] = time.time
    uptime: Callable[[], float] = uptime
    new_id: Callable[[], str] = lambda: str(uuid.uuid4())
    vfs: str | None = None
    threads: bool = True


@frozen
class Resources:
    """All that has to be opened first, and closed last."""

    home: Home
    settings: Settings
    tokens: Tokens
    writer: Store
    open_reader: Callable[[], Store]
    nursery: trio.Nursery
    tenure: LeaderLease | None  # only a shared database has one
    last_times: tuple[float, float]  # where the clock goes on from


def assemble(
    resources: Resources,
    launcher: Launcher | None,
    stop_daemon: Callable[[], None] | None,
    seams: Overrides,
) -> Services:
    """`stop_daemon` is None for a runtime inside another program."""
    settings, writer, nursery = resources.settings, resources.writer, resources.nursery
    machine, job_runner = resources.home.machine_id(), job_runner_of(launcher)

    def announce(event: str, details: dict[str, object]) -> None:
        draft = Draft(DAEMON_TOPIC, orjson.dumps({"event": event, **details}).decode(), DAEMON)

        def publish(store: Store) -> None:
            store.messages.append(draft)

        nursery.start_soon(storage.submit, WriteJob(perform_separately, publish))

    def conditions() -> Context:
        presence, can_run_jobs = attendance.open_waits, job_runner is not None
        return Context(settings.current, presence, runs.manages, machine, can_run_jobs)

    def alert_targets() -> dict[str, Target]:
        return targets_of(settings.current.alerts, resources.tokens.fingerprint)

    def web_origin() -> str:
        """An alert is read on another device, if the settings have an address for one."""
        origins = settings.current.gateway.origins or services.gateway.entrance.origins
        return normalize_origin(origins[0]) if origins else ""

    def nudge_queues(session_id: str) -> None:
        actors.notify_all(QueueActor, sorted(interests.in_any_of([session_id])))

    def with_context(handler: _TimerHandler) -> Callable[[Store, Timer], None]:
        return lambda store, timer: handler(conditions(), store, timer)

    def launch_of(session: Session, run: Run, page: Page) -> Launch:
        return _launch(services, session, run, page)

    clock = Clock(seams.clock, seams.uptime, *resources.last_times)
    actors = Registry(nursery, lambda a, key: announce("actor-crashed", {"actor": a, "key": key}))
    nudge = partial(actors.notify, WakeActor)
    # Our own limiter, so that a host program that fills Trio's thread pool holds up no commit.
    in_a_thread = partial(_in_a_thread, trio.CapacityLimiter(math.inf) if seams.threads else None)
    storage = Storage(actors, clock, writer, resources.open_reader, in_a_thread, resources.tenure)
    environments = environments_of(
        resources.home, resources.tokens.fingerprint, storage, in_a_thread
    )
    environments.sweep_at_start(writer, nursery)
    lulls = NoMailFlags(resources.home)
    interests = QueueWatchList()
    attendance, claims = OpenWaitTracker(nudge_queues, nudge), Claims(lulls.clear_for_claim)
    contacts, host_contacts = LastContact(clock, nudge), LastContact(clock)
    save_activity = partial(actors.notify, ActivitySaver)
    stalls = StallDetector(nursery, resources.home, settings, clock, contacts, save_activity)
    runs = RunManager(machine, launcher, nursery, clock, launch_of, nudge)
    herald = ActorNotifier(
        actors,
        ChangeLog(seams.new_id()),
        CommitCounts(),
        DeletionWatches(),
        lulls,
        resources.tokens.revocations,
        interests,
        alert_targets,
        stop_daemon,
    )

    actors.define(StorageActor, writer, settings, clock, herald, in_a_thread, resources.tenure)
    actors.define(Alerter, storage, settings, clock, alert_targets, web_origin)
    actors.define(Indexer, storage)
    actors.define(Pruner, storage, settings, clock, resources.home, in_a_thread)
    handlers: dict[TimerKind, _TimerHandler] = {
        **dict.fromkeys(get_args(TimerKind), timers.handle_timer),
        **dict.fromkeys(queue_timeouts.KINDS, queue_timeouts.handle_timer),
        "message": scheduling.deliver_scheduled,
        "approval": lambda _, store, timer: approvals.expire(store, timer),
        "stall": stalls.check,
        "lease": partial(check_session_lease, contacts),
        "host-lease": partial(check_host_lease, host_contacts),
    }
    actors.define(TimerActor, storage, clock, {k: with_context(h) for k, h in handlers.items()})
    actors.define(ActivitySaver, storage, settings, stalls.unsaved)
    actors.define(StreamActor, storage, settings)
    members = Members(nudge, runs.manages, lambda: attendance.open_waits.with_pagers)
    actors.define(RoomActor, storage, members)
    processes = ProcessWatcher(nursery, nudge)
    lines, is_embedded = WakeLines(nudge), not stop_daemon
    means = WakeDependencies(
        storage, conditions, runs, processes, stalls, contacts, lines, seams.new_id, is_embedded
    )
    actors.define(WakeActor, means, claims, nudge)
    period = _EMBEDDED_SWEEP_SECONDS if launcher and is_embedded else math.inf
    actors.define(Sweeper, storage, conditions, actors, partial(actors.notify, QueueActor), period)
    actors.define(QueueActor, storage, conditions, actors, interests, seams.new_id)
    actors.define(HostActor, storage)
    job_results = JobResults(storage, actors, conditions)
    running_jobs = (
        RunningJobs(nursery, job_runner.run_job, job_results.finish) if job_runner else None
    )
    actors.define(JobActor, storage, machine, environments.store, running_jobs)

    services = Services(
        resources.home,
        machine,
        settings,
        clock,
        resources.tokens,
        storage,
        environments,
        actors,
        attendance,
        contacts,
        host_contacts,
        claims,
        Takes(storage),
        job_results,
        herald.deletions,
        herald.lulls,
        herald.changes,
        herald.counts,
        Gateway(),
        conditions,
        seams.new_id,
        announce,
        stop_daemon,
    )
    herald.may_have_committed()  # nobody has heard of what the last runtime left
    return services


def _launch(services: Services, session: Session, run: Run, page: Page) -> Launch:
    files, environment = services.environments.store, session.environment
    if files.has_lost(environment):
        logger.warning("%s runs without its environment, whose file is gone.", session.name)
    return Launch(
        details_for_launcher(session),
        run.id,
        page.text,
        Handle(InProcess(Caller(services, Sender(session.id, session.name)))),
        services.tokens.of_run(session, run.number),
        services.config.agents.get(session.agent),
        session.path,
        files.chosen_for(session),
        seconds(services.config.sessions.stop_grace),
        files.read(environment.inherited),
        page,
        session.worktree,
        session.model,
        session.allow,
    )


async def _in_a_thread(limiter: trio.CapacityLimiter | None, work: Callable[[], Any]) -> Any:
    if limiter is None:
        return work()
    with trio.CancelScope(shield=True):
        return await trio.to_thread.run_sync(work, limiter=limiter)
