"""The daemon's own mail: liveness notices, reminders, and word to the operator.

None of it starts the hop count afresh, or agents could loop for ever by way of the daemon.
"""

from ...storage.addresses import inbox_of
from ...storage.records import DAEMON, Chain, Draft, Obstacle, Receipt, Request, Session
from ...storage.store import Store
from ..config import Config, seconds
from ..rules.liveness import FROM_STATE, notice_of, obstacles_in_state


def tell(store: Store, owner_id: str, body: str) -> Receipt:
    owner = store.sessions.get(owner_id)
    chain = Chain(owner.hops, owner.origin) if owner else Chain()
    return store.messages.append(
        Draft(inbox_of(owner_id), body, DAEMON, no_reply=True, wakes=True, chain=chain)
    )


def has_obstacle(store: Store, request: Request, reason: str, cause: str = "") -> bool:
    return any((o.reason, o.cause) == (reason, cause) for o in store.requests.obstacles(request))


def obstruct(store: Store, request: Request, reason: str, detail: str, cause: str = "") -> None:
    """Tells the asker why no answer can come, unless it has been told for this cause."""
    if has_obstacle(store, request, reason, cause):
        return
    notice = notice_of(request, Obstacle(request.id, reason, cause, detail, ""))
    body = f"No answer to {request.id} ({reason}, {notice.trust}). {detail} {notice.guidance}"
    chain = store.messages.chain_of(request.message_id)
    receipt = store.messages.append(
        Draft(
            inbox_of(request.asker_id),
            body,
            DAEMON,
            no_reply=True,
            kind="notice",
            request_id=request.id,
            wakes=chain is not None,
            chain=chain or Chain(),
        )
    )
    store.requests.add_obstacle(Obstacle(request.id, reason, cause, detail, receipt.id))


def obstruct_all(store: Store, target: Session, reason: str, detail: str) -> None:
    for request in store.requests.pending_for(target.id):
        obstruct(store, request, reason, detail)


def review_request(store: Store, config: Config, request: Request, target: Session) -> None:
    """Brings a request's obstacles into line with its target's state."""
    holding = obstacles_in_state(target, store.now, seconds(config.liveness.grace))
    for reason in FROM_STATE:
        if reason not in holding:
            store.requests.clear_obstacle(request, reason)
        elif (reason, target.state) != ("provider-error", "working"):  # a retry is in progress
            obstruct(store, request, reason, holding[reason])


def review_requests(store: Store, config: Config, target: Session) -> None:
    for request in store.requests.pending_for(target.id):
        review_request(store, config, request, target)
