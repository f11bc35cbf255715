"""The wiring of a runtime: it builds every actor and service, and gives each what it needs."""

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
from ...storage.records import DAEMON, Draft, QueueTimerKind, Run, Sender, Session, Timer, TimerKind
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
from ..queues import steps
from ..queues.cancelled_takes import Takes
from ..queues.job_actor import JobActor, JobResults, RunningJobs
from ..queues.queue_actor import QueueActor, QueueWatchList
from ..queues.tallies import report_result
from ..sessions import timers
from ..sessions.stalls import ActivitySaver, StallDetector
from ..sessions.transaction_context import Context
from ..sessions.views import details_for_launcher
from ..streams.room_actor import RoomActor
from ..streams.stream_actor import StreamActor
from ..supervisor.last_contact import LastContact
from ..supervisor.open_waits import DeletionWatches, OpenWaitTracker
from ..supervisor.process_watcher import ProcessWatcher
from ..wakes.actions import WakeDependencies, WakeLines
from ..wakes.reachability import check_session_lease
from ..wakes.sweeper import Sweeper
from ..wakes.wake_actor import WakeActor
from ..writer.change_log import ChangeLog, CommitCounts
from ..writer.environments import Environments
from ..writer.leader_lease import LeaderLease
from ..writer.pruner import Pruner
from ..writer.search_indexer import Indexer
from ..writer.storage_actor import StorageActor, WriteJob, perform_separately
from ..writer.store_access import Storage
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
    """What has to be opened before a runtime is assembled, and closed after it."""

    home: Home
    settings: Settings
    tokens: Tokens
    writer: Store
    open_reader: Callable[[], Store]
    nursery: trio.Nursery
    lease: LeaderLease | None  # only a shared database has one
    last_times: tuple[float, float]  # where the clock goes on from


def assemble(
    resources: Resources,
    launcher: Launcher | None,
    stop_daemon: Callable[[], None] | None,
    overrides: Overrides,
) -> Services:
    """Build a runtime's actors and services. `stop_daemon` is None for an embedded runtime."""
    settings, writer, nursery = resources.settings, resources.writer, resources.nursery
    machine, job_runner = resources.home.machine_id(), job_runner_of(launcher)
    home, tokens, lease = resources.home, resources.tokens, resources.lease
    can_run_jobs = job_runner is not None

    def announce(event: str, details: dict[str, object]) -> None:
        draft = Draft(DAEMON_TOPIC, orjson.dumps({"event": event, **details}).decode(), DAEMON)

        def publish(store: Store) -> None:
            store.messages.append(draft)

        nursery.start_soon(storage.submit, WriteJob(perform_separately, publish))

    def context() -> Context:
        return Context(settings.current, waits.open_waits, runs.manages, machine, can_run_jobs)

    def alert_targets() -> dict[str, Target]:
        return targets_of(settings.current.alerts, tokens.fingerprint)

    def web_origin() -> str:
        """Return the web app's origin, preferring a configured one that other devices can use."""
        origins = settings.current.gateway.origins or services.gateway.address.origins
        return normalize_origin(origins[0]) if origins else ""

    def notify_queues(session_id: str) -> None:
        actors.notify_all(QueueActor, sorted(watch_list.watchers_of([session_id])))

    def with_context(handler: _TimerHandler) -> Callable[[Store, Timer], None]:
        return lambda store, timer: handler(context(), store, timer)

    def launch_of(session: Session, run: Run, page: Page) -> Launch:
        return _build_launch(services, session, run, page)

    clock = Clock(overrides.clock, overrides.uptime, *resources.last_times)
    actors = Registry(nursery, lambda a, key: announce("actor-crashed", {"actor": a, "key": key}))
    notify = partial(actors.notify, WakeActor)
    # A separate limiter keeps commits going if an embedding program fills Trio's thread pool.
    in_thread = partial(_in_thread, trio.CapacityLimiter(math.inf) if overrides.threads else None)
    storage = Storage(actors, clock, writer, resources.open_reader, in_thread, lease)
    environments = Environments(home, tokens.fingerprint, storage, in_thread)
    environments.sweep_at_start(writer, nursery)
    no_mail_flags = NoMailFlags(home)
    watch_list = QueueWatchList()
    waits, claims = OpenWaitTracker(notify_queues, notify), Claims(no_mail_flags.clear_for_claim)
    contacts, host_contacts = LastContact(clock, notify), LastContact(clock)
    save_activity = partial(actors.notify, ActivitySaver)
    stalls = StallDetector(nursery, home, settings, clock, contacts, save_activity)
    runs = RunManager(machine, launcher, nursery, launch_of, notify)
    changes, counts, deletions = ChangeLog(overrides.new_id()), CommitCounts(), DeletionWatches()
    observers = (changes, counts, deletions, no_mail_flags, tokens.revocations, watch_list)
    notifier = ActorNotifier(actors, *observers, alert_targets, stop_daemon)

    actors.define(StorageActor, writer, settings, clock, notifier, in_thread, lease)
    actors.define(Alerter, storage, settings, clock, alert_targets, web_origin)
    actors.define(Indexer, storage)
    actors.define(Pruner, storage, settings, clock, home, in_thread)
    handlers: dict[TimerKind, _TimerHandler] = {
        **dict.fromkeys(get_args(TimerKind), timers.handle_timer),
        **dict.fromkeys(get_args(QueueTimerKind), steps.handle_timer),
        "message": scheduling.deliver_scheduled,
        "approval": lambda context, store, timer: approvals.expire(store, context.config, timer),
        "queue-settled": partial(report_result, alert_targets),
        "stall": stalls.check,
        "lease": partial(check_session_lease, contacts),
        "host-lease": partial(check_host_lease, host_contacts),
    }
    actors.define(TimerActor, storage, clock, {k: with_context(h) for k, h in handlers.items()})
    actors.define(ActivitySaver, storage, settings, stalls.unsaved)
    actors.define(StreamActor, storage, settings)
    actors.define(RoomActor, storage, notify, runs.manages, lambda: waits.open_waits.with_pagers)
    processes = ProcessWatcher(nursery, notify)
    lines, is_embedded = (WakeLines(notify), WakeLines(notify)), not stop_daemon
    dependencies = WakeDependencies(
        storage, context, runs, processes, stalls, contacts, *lines, overrides.new_id, is_embedded
    )
    actors.define(WakeActor, dependencies, claims, notify)
    period = _EMBEDDED_SWEEP_SECONDS if launcher and is_embedded else math.inf
    actors.define(Sweeper, storage, context, actors, partial(actors.notify, QueueActor), period)
    actors.define(QueueActor, storage, context, actors, watch_list, overrides.new_id)
    actors.define(HostActor, storage)
    job_results = JobResults(storage, actors, context)
    jobs = RunningJobs(nursery, job_runner.run_job, job_results.finish) if job_runner else None
    actors.define(JobActor, storage, machine, environments.store, jobs)

    services = Services(
        home,
        machine,
        settings,
        clock,
        tokens,
        storage,
        environments,
        actors,
        waits,
        contacts,
        host_contacts,
        claims,
        Takes(storage),
        job_results,
        deletions,
        no_mail_flags,
        changes,
        counts,
        Gateway(),
        context,
        overrides.new_id,
        announce,
        stop_daemon,
    )
    notifier.may_have_committed()  # the last runtime may have left work to do
    return services


def _build_launch(services: Services, session: Session, run: Run, page: Page) -> Launch:
    environments, environment = services.environments.store, session.environment
    if environments.has_lost(environment):
        logger.warning("%s runs without its environment, whose file is gone.", session.name)
    return Launch(
        details_for_launcher(session),
        run.id,
        page.text,
        Handle(InProcess(Caller(services, Sender(session.id, session.name)))),
        services.tokens.of_run(session, run.number),
        services.config.agents.get(session.agent),
        session.path,
        environments.chosen_for(session),
        seconds(services.config.sessions.stop_grace),
        environments.read(environment.inherited),
        page,
        session.worktree,
        session.model,
        session.allow,
        run.budget_left,
    )


async def _in_thread(limiter: trio.CapacityLimiter | None, work: Callable[[], Any]) -> Any:
    """Run `work` in a thread, shielded from cancellation. Without a limiter, run it inline."""
    if limiter is None:
        return work()
    with trio.CancelScope(shield=True):
        return await trio.to_thread.run_sync(work, limiter=limiter)
