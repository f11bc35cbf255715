"""The transactions that start and end a run, and count the usage of one that was abandoned."""

from collections.abc import Sequence
from typing import NamedTuple

import orjson
from attrs import evolve

from ...storage.addresses import SYSTEM
from ...storage.idempotency_keys import CallerKey, StoredResult
from ...storage.records import BudgetStop, Mark, Run, Session, SessionSnapshot, StoredFailure
from ...storage.store import Store
from ...storage.usage import meter_id
from ..base.codec import encode, load
from ..base.text import is_plain_word, one_line
from ..base.units import format_duration
from ..config.settings import Config
from ..mail.backlog import compose_page, mark_question_read, mark_read
from ..mail.page import Page, no_page
from ..sessions import events
from ..sessions.budget_gate import budget_left, was_ended_by_budget
from ..sessions.budgets import count_run
from ..sessions.lifecycle import Exit, RunOutcome, classify_exit
from ..sessions.run_time import allowed_run_seconds, start_timeouts
from ..sessions.state_changes import (
    abandon_requests_after_stop,
    apply_events,
    back_off,
    end_unless_revived,
)
from ..sessions.transaction_context import Context
from ..supervisor.blockers import over_budget
from ..supervisor.failures import Failure, classify_failure, excerpt_of_last_words
from ..supervisor.reminders import remind_of_read_requests

_EXIT_CAUSE_CHARACTERS = 400
_REFUSALS_PER_TASK = 10
_SUDDEN_EXIT_SECONDS = 30
_SHELL_CANNOT_RUN = (126, 127)


class StartedRun(NamedTuple):
    session: Session
    run: Run
    page: Page


def begin_run(
    store: Store,
    context: Context,
    snapshot: SessionSnapshot,
    run_id: str,
    hidden: Sequence[Mark] = (),
    machine: str = "",
) -> StartedRun:
    """Store a new run, and claim the mail in its prompt for it.

    The run is on `machine` if given, or else on the session's host, or else on this machine.
    """
    session, page = snapshot.session, no_page("shown")
    host = store.hosts.get(session.host) if session.host else None
    machine = machine or (host.machine if host else context.machine)
    if session.mode != "interactive":
        page = compose_page(store, snapshot, hidden, wakes=True)
    if session.is_in_a_slot and (slot := store.slots.of_worker(session.id)):
        machine, page = slot.machine, evolve(page, text=f"{page.text}\n\n{slot.briefing}")
    claimed = page.receipt
    queue = session.works_for[-1] if session.works_for else ""
    if snapshot.is_asked and session.mode != "interactive":
        queue = store.queues.served_by(session.id) or queue
    run = Run(
        run_id, session.id, session.runs + 1, store.now, claimed, queue=queue, machine=machine
    )
    run = run if context.is_local(machine) else evolve(run, prompt=page.text)
    if snapshot.may_have_a_budget:
        run = evolve(run, budget_left=budget_left(store.meters.with_budgets_above(session, queue)))
    store.runs.open(run)
    start_timeouts(store, context.config, session, run)
    started = events.run_started(store.backlogs.longest_chain(session.id, claimed))
    return StartedRun(apply_events(store, context.config, session, started), run, page)


def return_task(store: Store, member: Session, queue: str) -> None:
    """Take a task from a member before its run, because the queue's budget is spent."""
    taker = store.queues.taker(queue, member.id)
    if request := taker and store.requests.get(taker.task_id):
        why = over_budget("session", member.name, BudgetStop(meter_id("queue", queue)))
        mark_question_read(store, request)  # or it would still wake the member
        store.tasks.drop([request], why.reason, why.detail)


def hint_via_host(store: Store, session_id: str, interrupt: bool) -> None:
    """Count a hint on a remote run's row, from which its host learns to send the hint."""
    if run := store.runs.of_session(session_id):
        hinted = evolve(run, hints=run.hints + 1, interrupts=run.interrupts + interrupt)
        store.runs.save(run, hinted)


def settle_run(store: Store, context: Context, session_id: str, run_id: str, exit: Exit) -> None:
    """Close a run's row, and store what its end means for the session and its mail."""
    snapshot = store.sessions.snapshot(session_id)
    if not (snapshot and snapshot.run and snapshot.run.id == run_id):
        return
    config, session, run = context.config, snapshot.session, snapshot.run
    store.runs.close(run)
    if allowed_run_seconds(config, session):
        store.timers.cancel("run-overdue", session.id)
    used = count_run(store, session, run, exit)
    if run.queue and (exit.refused or exit.has_edited):
        _save_refusals_with_task(store, run, exit)
    exit = _explained(exit, run, store.wall_time)
    outcome = classify_exit(session.mode, run.intent, exit)
    happened = [events.last_words_said(exit.last_words)]
    if was_ended_by_budget(store, session, run, exit, used):
        # This is no failure. Its next wake finds the budget spent, or else goes on with the work.
        outcome, exit = RunOutcome("rested", False), Exit(conversation=exit.conversation)
        is_a_member = run.queue not in ("", *session.works_for)  # its task goes back to the queue
        happened = [] if is_a_member else [events.run_owed()]
    if exit.conversation_lost or is_plain_word(exit.conversation):  # it may go into a command
        happened.append(events.conversation_set(exit.conversation))
    session = apply_events(store, config, session, *happened)
    if outcome.mail_was_read:
        mark_read(store, session.id, run.claimed)
    if session.ended:
        return
    if outcome.then == "retry":
        _retry_later(store, config, session, run, exit)
        return
    ended = events.run_ended(outcome.transition, stays=run.intent in ("await", "rest"))
    if run.intent == "timeout":
        own = format_duration(session.run_timeout) if session.run_timeout else ""
        cause = f"its run took longer than run_timeout ({own or config.sessions.run_timeout})"
        ended = events.run_ended("exited", cause)
    elif outcome.transition == "exited":
        ended = events.run_ended("exited", exit.cause, _kind_of_crash(store, run, exit))
    session = end_unless_revived(store, context, session, ended, run.claimed)
    if snapshot.is_asked and outcome.then == "remind":
        remind_of_read_requests(store, config, context.open_waits, session)
    elif snapshot.is_asked and outcome.then == "abandon":
        abandon_requests_after_stop(store, config, session)


def _explained(exit: Exit, run: Run, now: float) -> Exit:
    """Return an exit with a cause and any kind of failure, and with its texts fit to be shown."""
    error = one_line(exit.provider_error, _EXIT_CAUSE_CHARACTERS)
    last_words = excerpt_of_last_words(exit.last_words)
    if run.provider_error and not (exit.failure or error):
        # The run only named its error. What it printed last would pass for a report, in an alert.
        error, last_words = run.provider_error, ""
    failure = classify_failure(exit.failure, error, exit.resets_at, now)
    default = failure.cause if failure.kind == "task" else _default_cause(exit)
    return evolve(
        exit,
        cause=one_line(exit.cause, _EXIT_CAUSE_CHARACTERS) or default,
        failure=failure.kind,
        provider_error=error,
        resets_at=failure.resets_at,
        last_words=last_words,
    )


def _retry_later(store: Store, config: Config, session: Session, run: Run, exit: Exit) -> None:
    """Schedule another attempt at a failed run. Only a fault of its command can end a session."""
    if exit.failure:
        detail = exit.cause if exit.failure == "workers" else ""
        failure = Failure(exit.failure, exit.provider_error, exit.resets_at, detail)
        back_off(store, config, session, failure, owes_a_run=True)
    elif exit.passing:
        apply_events(store, config, session, events.infrastructure_failed(exit.cause))
    else:
        failed = events.start_failed(exit.cause, _kind_of_crash(store, run, exit))
        apply_events(store, config, session, failed)


def _default_cause(exit: Exit) -> str:
    if exit.started and not (exit.code or exit.prompt_taken):
        return "its model did not answer the prompt, which a hook of the agent's may have blocked"
    return f"its run exited with code {exit.code}"


def _save_refusals_with_task(store: Store, run: Run, exit: Exit) -> None:
    """Store a run's refused calls, and whether it edited, with the task that it worked on."""
    taker = store.queues.taker(run.queue, run.session_id)
    task = taker and store.tasks.get(taker.task_id)
    if task and task.holder_id == run.session_id:
        calls = dict.fromkeys([*task.work.refused, *exit.refused])
        refused = tuple(sorted(calls, key=lambda call: not call.is_edit)[:_REFUSALS_PER_TASK])
        has_edited = task.work.has_edited or exit.has_edited
        work = evolve(task.work, refused=refused, has_edited=has_edited)
        store.tasks.save(task, evolve(task, work=work))


def _kind_of_crash(store: Store, run: Run, exit: Exit) -> StoredFailure:
    """Return the kind of failure to store if this exit ends its session."""
    is_early = exit.code and not run.intent and store.now - run.started_at < _SUDDEN_EXIT_SECONDS
    queue = store.queues.get(run.queue) if is_early and run.queue and not exit.failure else None
    if queue is None or not store.queues.is_a_worker(run.session_id):
        return exit.failure
    # With a single attempt, a task that may have begun must not be run again.
    could_not_run = not exit.started or exit.code in _SHELL_CANNOT_RUN
    return "sudden-exit" if could_not_run or queue.attempts > 1 else ""


def expect_late_report(store: Store, run: Run) -> None:
    """Keep an abandoned run for a day, with the results of keyed writes, to count its usage."""
    kept = encode(evolve(run, claimed=(), prompt=""))
    store.keys.forget(key := _late_report_key(run.machine, run.id))
    store.keys.remember({key: StoredResult(b"", kept)})


def count_late_report(store: Store, machine: str, run_id: str, exit: Exit) -> None:
    """Count the usage that a machine reports for an abandoned run, once."""
    key = _late_report_key(machine, run_id)
    if kept := store.keys.recall([key]).get(key):
        store.keys.forget(key)
        run = load(orjson.loads(kept.result), Run)
        if session := store.sessions.get(run.session_id):
            count_run(store, session, run, exit, is_late=True)


def _late_report_key(machine: str, run_id: str) -> CallerKey:
    return SYSTEM, f"given up {machine} {run_id}"
