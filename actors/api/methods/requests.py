"""Requests: asking, answering, waiting and delegating."""

from collections.abc import Iterator, Sequence
from functools import partial

from attrs import evolve, field, frozen

from ....storage.addresses import OPERATOR
from ....storage.project_names import Name, in_text, project_of, stored
from ....storage.records import Environment, Mark, Request, RequestStatus
from ....storage.store import Store
from ...base.limits import OPEN_WAITS
from ...base.validation import check_session_name
from ...kernel.nurseries import first_of
from ...mail.delivery_paths import Delivery
from ...mail.sending import OutgoingMessage, Sent, ask
from ...queues.answering import answer, cancel, not_holder_error
from ...sessions import state_changes
from ...sessions.budgets import BudgetInfo
from ...sessions.state_changes import find_session_or_operator
from ...supervisor.loop_guard import send_system_message
from ...supervisor.request_outcomes import Outcome
from ...wakes.wake_actor import AwaitOutcomes, WakeActor
from ..caller import Caller, forbidden, invalid
from ..lookup import find_recipient, find_request, unknown_request
from .base import ActorTimeout, Body, GivenMeta, Label, Query, Wait, Write, method
from .direct_messages import check_revival
from .session_creation import Creating, HostName, free_name, new_session_name, request_run


@frozen
class Asked:
    """A request that is stored. `session` is its target."""

    request_id: str
    status: RequestStatus
    session: Name
    session_id: str
    delivery: Delivery
    budget: BudgetInfo | None = None


def _to_asked_result(request: Request, delivery: Delivery) -> Asked:
    return Asked(request.id, request.status, request.target_name, request.target_id, delivery)


def _find_requests(store: Store, ids: Sequence[str]) -> list[Request]:
    found = store.requests.get_all(ids)
    if unknown := [id for id in ids if id not in found]:
        raise unknown_request(unknown[0])
    return [found[id] for id in ids]


def _check_is_asker(caller: Caller, request: Request, verb: str) -> None:
    if request.asker_id != caller.id:
        asker = in_text(request.asker_name)
        raise forbidden(f"Only {asker}, who asked it, may {verb} {request.id}.")


@method("msg.request")
class MakeRequest(Write[Asked]):
    """Puts a request to a session and wakes it. `request.wait` waits for the outcome."""

    to: str
    body: Body
    revive: bool = False
    thread_id: Label = field(default="", kw_only=True)
    meta: GivenMeta = field(default=None, kw_only=True)

    def apply(self, store: Store, caller: Caller) -> Asked:
        caller.own_session(store)
        target = find_recipient(store, caller.project, self.to)
        if target.id == caller.id:
            raise invalid("Nobody can wait for their own answer. Ask another.")
        outgoing = OutgoingMessage(
            caller.sender, self.body, self.thread_id, revive=self.revive, meta=self.meta
        )
        check_revival(store, caller, target, outgoing)
        return _to_asked_result(*ask(store, caller.context(), target, outgoing))


@method("request.delegate")
class Delegate(Creating[Asked]):
    """Makes a headless child, and starts it with `task` as a request."""

    task: Body
    name: str = ""
    run_timeout: float = field(default=0, kw_only=True)
    host: HostName = field(default="", kw_only=True)
    thread_id: Label = field(default="", kw_only=True)
    meta: GivenMeta = field(default=None, kw_only=True)

    def named_hosts(self) -> Sequence[str]:
        return [self.host]

    async def run(self, caller: Caller) -> Asked:
        if not (self.agent or self.command):
            raise invalid("Say who is to do it: --agent PROFILE, or -- COMMAND.")
        if self.name:
            check_session_name(self.name)
        return await self.commit_with_environment(caller, partial(self._apply, caller), Asked)

    def _apply(self, caller: Caller, store: Store, environment: Environment) -> Asked:
        """Create the child session, and send it the task as a request."""
        if self.name:
            name = new_session_name(store, caller, self.name)
        else:
            name = free_name(store, stored(caller.project, self.agent or "worker"))
        host = self.host_for(store, caller, self.host)
        draft = self.with_worktree(caller, self.draft(store, caller, name, environment, host))
        child = state_changes.add(store, self.with_run_timeout(caller, draft, self.run_timeout))
        budget = self.give_budget(store, caller, child)
        outgoing = OutgoingMessage(caller.sender, self.task, self.thread_id, meta=self.meta)
        request, delivery = ask(store, caller.context(), child, outgoing, delegated=True)
        if delivery.path == "wake":
            request_run(store, caller, child)
        return evolve(_to_asked_result(request, delivery), budget=budget)


@method("msg.respond")
class Respond(Write[Sent]):
    """Answers a request that was put to the caller, once.

    With `failed`, the body says why it could not be done, and a task fails at once. The result has
    no `id` for such a task, nor for an answer that is held back until the work is checked.
    """

    request_id: str
    body: Body
    meta: GivenMeta = field(default=None, kw_only=True)
    failed: bool = field(default=False, kw_only=True)

    def apply(self, store: Store, caller: Caller) -> Sent:
        request = find_request(store, self.request_id)
        if request.queue and request.target_id != caller.id:
            raise not_holder_error(store, request)
        if request.target_id != caller.id:
            how = " Use `moot --as NAME` to answer as a session." if caller.is_operator else ""
            raise forbidden(f"Only {in_text(request.target_name)} may answer {request.id}.{how}")
        context, sender = caller.context(), caller.sender
        return answer(store, context, request, sender, self.body, self.meta, failed=self.failed)


@frozen
class Outcomes:
    """The outcomes, or none after a timeout. Write them out, then pass `receipt` to `page.ack`."""

    outcomes: tuple[Outcome, ...]
    receipt: tuple[Mark, ...]


@method("request.wait")
class WaitForOutcomes(Wait[Outcomes]):
    """Blocks until at least one of the caller's requests has an outcome, and returns those.

    The operator may wait on anyone's. The answer then stays unread for its asker, and only a notice
    that no answer can come ends the wait. The holder of a task may so read the answers that it
    comes after.
    """

    request_ids: Sequence[str]

    async def run(self, caller: Caller) -> Outcomes:
        services, ids = caller.services, list(dict.fromkeys(self.request_ids))
        if not 0 < len(ids) <= OPEN_WAITS:
            raise invalid(f"request_ids: Name from 1 to {OPEN_WAITS} requests.")
        requests = await services.storage.read(partial(_requests_to_wait_on, caller, ids))
        by_asker: dict[str, list[Request]] = {}
        for request in requests:
            by_asker.setdefault(request.asker_id, []).append(request)
        timeout = ActorTimeout(self.timeout_seconds, len(by_asker))
        own = [request.id for request in by_asker.get(caller.id, ())]
        with services.waits.awaiting(caller.id, own), timeout.scope:
            return await first_of(
                partial(_wait_for_outcomes, caller, timeout, *asked) for asked in by_asker.items()
            )
        return Outcomes((), ())


def _requests_to_wait_on(caller: Caller, ids: Sequence[str], store: Store) -> list[Request]:
    """Return the requests, or raise if the caller may not wait on one of them."""
    requests = _find_requests(store, ids)
    for request in requests:
        is_own = caller.is_operator or request.asker_id == caller.id
        if not (is_own or store.tasks.holds_a_dependant(caller.id, request.id)):
            _check_is_asker(caller, request, "wait on")
    return requests


async def _wait_for_outcomes(
    caller: Caller, timeout: ActorTimeout, asker_id: str, requests: Sequence[Request]
) -> Outcomes:
    """Wait for the outcomes of one asker's requests, through that asker's wake actor."""
    is_own, on_check = asker_id == caller.id, partial(timeout.note_check, asker_id)
    ids = [request.id for request in requests]
    wait = AwaitOutcomes(ids, caller.as_reader() if is_own else None, on_check=on_check)
    outcomes, shown = await caller.services.actors.ask(WakeActor, asker_id, wait)
    cancelled = {o.request_id for o in outcomes if o.status == "cancelled" and not o.notice}
    # The actor reports a missing request as `cancelled`, which is true if it went with its queue or
    # its asker. But one that retention removed may have had an answer, so that is an error.
    if unsure := [r.id for r in requests if r.id in cancelled and not r.queue]:
        await caller.read(
            lambda s: _find_requests(s, unsure) if find_session_or_operator(s, asker_id) else None
        )
    return Outcomes(tuple(outcomes), (shown,) if is_own else ())


@method("request.cancel")
class Cancel(Write[Outcome]):
    """Cancels a pending request of the caller's, and ends any wait on it.

    A target that has seen it is told, and a child that was started for it is stopped.
    The operator may cancel anyone's task, and with `for_asker` any request, whose asker is told.
    """

    request_id: str
    for_asker: bool = field(default=False, kw_only=True)

    def apply(self, store: Store, caller: Caller) -> Outcome:
        request = find_request(store, self.request_id)
        if not ((request.queue or self.for_asker) and caller.is_operator):
            _check_is_asker(caller, request, "cancel")
        shown = caller.services.claims.claimed_marks(request.target_id)
        cancel(store, caller.context(), request, caller.id, shown)
        if not request.queue and request.asker_id != caller.id:
            target = in_text(request.target_name)
            gone = f"The operator cancelled {request.id}. {target} will not answer it."
            send_system_message(store, request.asker_id, gone)
        return Outcome(request.id, "cancelled")


@frozen
class OpenRequest:
    """A pending request. If `blocked`, its asker waits on it now. `notices` still apply."""

    id: str
    status: RequestStatus
    asker_id: str
    asker_name: Name
    target_id: str
    target_name: Name
    message_id: str
    excerpt: str
    created_at: str
    blocked: bool
    notices: tuple[str, ...]


@frozen
class OpenRequests:
    requests: tuple[OpenRequest, ...]


@method("request.list", also=["viewer"], slow=True)
class ListRequests(Query[OpenRequests]):
    """Lists the caller's pending requests, sent and received.

    The operator may ask for `all` of a project's, or with `all_projects` of every one.
    """

    all: bool = False
    all_projects: bool = field(default=False, kw_only=True)

    def read(self, store: Store, caller: Caller) -> OpenRequests:
        if self.all and not caller.is_operator:
            raise forbidden("Only the operator may list everyone's requests.")
        if self.all:
            pending = store.requests.pending()
        else:
            pending = store.requests.pending_from(caller.id) + store.requests.pending_for(caller.id)
        if (self.all and not self.all_projects) or caller.grant.project is not None:
            pending = [request for request in pending if _involves_project(caller.project, request)]
        return OpenRequests(tuple(_open_requests(store, caller, pending)))


def _involves_project(project: str, request: Request) -> bool:
    ends = (request.asker_name, request.target_name)
    return any(project_of(name) == project for name in ends if name != OPERATOR)


def _open_requests(
    store: Store, caller: Caller, pending: Sequence[Request]
) -> Iterator[OpenRequest]:
    questions = store.messages.get_all([request.message_id for request in pending], clip=200)
    blockers = store.requests.blockers([request.id for request in pending])
    blocked = {id for ids in caller.services.waits.open_waits.blocked.values() for id in ids}
    for request in pending:
        question = questions.get(request.message_id)
        parties = (request.asker_id, request.asker_name, request.target_id, request.target_name)
        message = (request.message_id, question.body if question else "", request.created_at)
        notices = tuple(blocker.reason for blocker in blockers[request.id])
        is_blocked = request.id in blocked
        yield OpenRequest(request.id, request.status, *parties, *message, is_blocked, notices)
