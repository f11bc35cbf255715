"""The transactions that start and end a run, and count the usage of one that was abandoned."""

from collections.abc import Sequence
from typing import NamedTuple

import orjson
from attrs import evolve

from ...storage.addresses import SYSTEM
from ...storage.idempotency_keys import CallerKey, StoredResult
from ...storage.records import Mark, Run, Session, SessionSnapshot
from ...storage.store import Store
from ..base.codec import encode, load
from ..base.text import is_plain_word, one_line
from ..base.units import format_duration
from ..config.settings import Config
from ..mail.backlog import compose_page, mark_read
from ..mail.page import Page, no_page
from ..sessions import events
from ..sessions.budgets import count_run
from ..sessions.context import Context
from ..sessions.lifecycle import Exit, classify_exit
from ..sessions.state_changes import (
    abandon_requests_after_stop,
    apply_events,
    end_unless_revived,
    record_provider_error,
)
from ..supervisor.reminders import remind_of_read_requests

_CAUSE_CHARACTERS = 400
_REFUSALS_KEPT = 10


class StartedRun(NamedTuple):
    session: Session
    run: Run
    page: Page


def begin_run(
    store: Store,
    context: Context,
    standing: SessionSnapshot,
    run_id: str,
    hidden: Sequence[Mark] = (),
    machine: str = "",
) -> StartedRun:
    """Opens the run's row. The mail in its prompt is held for this run.

    Without a `machine`, it is on that of the session's host, or else on this one.
    """
    session, page = standing.session, no_page("shown")
    host = store.hosts.get(session.host) if session.host else None
    machine = machine or (host.machine if host else context.machine)
    if session.mode != "interactive":
        page = compose_page(store, standing, hidden, wakes=True)
    if session.is_in_a_slot and (slot := store.slots.of_worker(session.id)):
        machine, page = slot.machine, evolve(page, text=f"{page.text}\n\n{slot.briefing}")
    held = page.receipt
    queue = session.works_for[-1] if session.works_for else ""
    if standing.is_asked and session.mode != "interactive":
        queue = store.queues.served_by(session.id) or queue
    run = Run(run_id, session.id, session.runs + 1, store.now, held, queue=queue, machine=machine)
    run = run if context.is_local(machine) else evolve(run, prompt=page.text)
    store.runs.open(run)
    started = events.RunStarted(store.backlogs.longest_chain(session.id, held))
    return StartedRun(apply_events(store, context.config, session, started), run, page)


def hint_via_host(store: Store, session_id: str, *, interrupt: bool) -> None:
    if run := store.runs.of(session_id):
        store.runs.save(
            run, evolve(run, hints=run.hints + 1, interrupts=run.interrupts + interrupt)
        )


def settle_run(store: Store, context: Context, session_id: str, run_id: str, exit: Exit) -> None:
    """Closes the run's row, and stores what its end means for the session and its mail."""
    standing = store.sessions.snapshot(session_id)
    if not (standing and standing.run and standing.run.id == run_id):
        return
    config, session, run = context.config, standing.session, standing.run
    store.runs.close(run)
    count_run(store, session, run, exit)
    if run.queue and (exit.refused or exit.has_edited):
        _note_on_its_task(store, run, exit)
    exit = evolve(
        exit,
        cause=one_line(exit.cause, _CAUSE_CHARACTERS) or _cause_by_default(exit),
        provider_error=run.provider_error or one_line(exit.provider_error, _CAUSE_CHARACTERS),
    )
    verdict = classify_exit(session.mode, run.intent, exit)
    if exit.conversation_lost or is_plain_word(exit.conversation):  # it may go into a command
        session = apply_events(store, config, session, events.ConversationSet(exit.conversation))
    if verdict.mail_was_read:
        mark_read(store, session.id, run.claimed)
    if session.ended:
        return
    if verdict.then == "retry":
        _back_off(store, config, session, exit)
        return
    cause = exit.cause if verdict.transition == "exited" else ""
    if run.intent == "timeout":
        own = format_duration(session.run_timeout) if session.run_timeout else ""
        cause = f"its run took longer than run_timeout ({own or config.sessions.run_timeout})"
    ended = events.RunEnded(verdict.transition, cause, stays=run.intent in ("await", "rest"))
    session = end_unless_revived(store, context, session, ended, run.claimed)
    if standing.is_asked and verdict.then == "remind":
        remind_of_read_requests(store, config, context.open_waits, session)
    elif standing.is_asked and verdict.then == "abandon":
        abandon_requests_after_stop(store, config, session)


def _cause_by_default(exit: Exit) -> str:
    if exit.started and not (exit.code or exit.prompt_taken):
        return "its model did not answer the prompt, which a hook of the agent's may have blocked"
    return f"its run exited with code {exit.code}"


def _note_on_its_task(store: Store, run: Run, exit: Exit) -> None:
    """Stores what a run was refused, and whether it edited, with the task that it worked on."""
    taker = store.queues.taker(run.queue, run.session_id)
    task = taker and store.tasks.get(taker.task_id)
    if task and task.holder_id == run.session_id:
        calls = dict.fromkeys([*task.work.refused, *exit.refused])
        refused = tuple(sorted(calls, key=lambda call: not call.is_edit)[:_REFUSALS_KEPT])
        work = evolve(
            task.work, refused=refused, has_edited=task.work.has_edited or exit.has_edited
        )
        store.tasks.save(task, evolve(task, work=work))


def _back_off(store: Store, config: Config, session: Session, exit: Exit) -> None:
    """Only a fault of the agent's own command can end the session."""
    if exit.provider_error:
        failure = events.ProviderFailed(exit.provider_error, ended_a_run=True)
        record_provider_error(store, config, session, failure)
    else:
        event = events.InfrastructureFailed if exit.passing else events.StartFailed
        apply_events(store, config, session, event(exit.cause))


def expect_late_report(store: Store, run: Run) -> None:
    """Keep an abandoned run for a day, with the results of keyed writes, to count its usage."""
    kept = encode(evolve(run, claimed=(), prompt=""))
    store.keys.forget(slot := _late_report_slot(run.machine, run.id))
    store.keys.remember({slot: StoredResult(b"", kept)})


def count_late_report(store: Store, machine: str, run_id: str, exit: Exit) -> None:
    """Count the usage that a machine reports for an abandoned run, once."""
    slot = _late_report_slot(machine, run_id)
    if kept := store.keys.recall([slot]).get(slot):
        store.keys.forget(slot)
        run = load(orjson.loads(kept.result), Run)
        if session := store.sessions.get(run.session_id):
            count_run(store, session, run, exit, is_late=True)


def _late_report_slot(machine: str, run_id: str) -> CallerKey:
    return SYSTEM, f"given up {machine} {run_id}"
