"""The needs that arise when an agent fails, in a session or as the workers of a queue."""

from collections.abc import Iterator

from ...storage.database import timestamp
from ...storage.queues import Queue, Suspension
from ...storage.records import Session
from ...storage.store import Store
from ..queues.suspensions import describe
from ..supervisor.failures import RESPONSES
from .causes import Cause, FinderContext

# A retry that has lasted this long without failing has probably worked.
_SECONDS_TO_RECOVER = 60


def is_worth_telling(context: FinderContext, failing: Session) -> bool:
    """Return whether a person should hear of a session's failure. A queue tells of its workers."""
    store, response = context.store, RESPONSES.get(failing.failure)
    if failing.state == "working" and store.wall_time - failing.changed_at > _SECONDS_TO_RECOVER:
        return False
    is_lasting = response is None or failing.failed_runs >= response.tell_person_from
    return is_lasting and not store.queues.is_a_worker(failing.id)


def failure_cause(context: FinderContext, session: Session) -> Cause:
    response, name = RESPONSES.get(session.failure), context.argument(session.name)
    has_given_up = not session.retry_at and session.state != "working" and not session.must_run
    words = session.cause
    if has_given_up and session.failed_runs > 1:
        words = f"moot gave up after {session.failed_runs} tries: {words}"
    words = context.quote(words, session.last_words, session.failure)
    command = f"moot {'attach' if session.mode == 'interactive' else 'session resume'} {name}"
    kind = response.reason if response else "needs-input"
    key = f"{session.id} {session.failing_since} {has_given_up and kind != 'account-error'}"
    return Cause(kind, key, session.name, words, timestamp(session.failing_since), command)


def suspended_agents(context: FinderContext) -> Iterator[Cause]:
    """Yield a cause for each agent that a queue has suspended, unless that is only for a moment."""
    for queue in context.store.queues.with_suspensions():
        command = f"moot queue resume {context.argument(queue.name)}"
        for each in suspensions_to_tell(context.store, queue):
            words = describe(queue, each) + " The queue has paused." * queue.is_paused
            words = context.quote(words, each.last_words, each.kind)
            key = f"{queue.name} {each.agent} {each.host} {each.since} {each.needs_person}"
            reason = RESPONSES[each.kind].reason
            yield Cause(reason, key, "", words, each.since, command, queue=queue.name)


def suspensions_to_tell(store: Store, queue: Queue) -> list[Suspension]:
    def is_current(each: Suspension) -> bool:
        is_retrying = (
            store.now - each.retried_at < _SECONDS_TO_RECOVER and each.kind != "usage-limit"
        )
        return each.is_in_force or is_retrying

    lasting = (s for s in queue.suspensions if s.failures >= RESPONSES[s.kind].tell_person_from)
    return list(filter(is_current, lasting))
