"""Stops agents that would wake each other all night, and gives the daemon's own mail its count.

None of the daemon's mail starts the count afresh, or agents could loop for ever by way of it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ...storage.addresses import OPERATOR, SYSTEM, inbox_of, readable
from ...storage.records import DAEMON, Chain, Draft, Session
from ...storage.store import Store
from ..base.config import Config
from ..base.text import shell_word


class Hop(NamedTuple):
    """A new message's place in a chain of wakes, and whether that is still within the limit."""

    chain: Chain
    may_wake: bool


def tell(store: Store, owner_id: str, *bodies: str, wakes: bool = True) -> None:
    """Writes the daemon's own words to an inbox. They add no hop."""
    owner = None if owner_id == OPERATOR else store.sessions.get(owner_id)
    chain = Chain(owner.hops, owner.origin) if owner else Chain()
    inbox = inbox_of(owner_id)
    texts = [readable(body, owner.project if owner else "") for body in bodies]
    store.messages.append_all(
        [Draft(inbox, text, DAEMON, no_reply=True, wakes=wakes, chain=chain) for text in texts]
    )


def next_hop(store: Store, config: Config, sender_id: str) -> Hop:
    """The chain of a message from this sender, and whether it may still wake anyone."""
    return next_hops(store, config, [sender_id])[sender_id]


def next_hops(store: Store, config: Config, sender_ids: Sequence[str]) -> dict[str, Hop]:
    sessions = store.sessions.get_all(set(sender_ids) - {OPERATOR, SYSTEM})
    hops = {id: hop_from(store, config, session) for id, session in sorted(sessions.items())}
    return dict.fromkeys(sender_ids, Hop(Chain(), may_wake=True)) | hops


def hop_from(store: Store, config: Config, sender: Session) -> Hop:
    """Like `next_hop`, for a sender whose row is at hand."""
    chain = Chain(sender.hops + 1, sender.origin)
    if not 0 < config.wake.max_hops < chain.hops:
        return Hop(chain, may_wake=True)
    if store.keys.claim((SYSTEM, f"loop {chain.origin}")):
        tell(
            store,
            OPERATOR,
            f"The loop guard stopped {sender.name}: agents had woken each other "
            f"{config.wake.max_hops} times in a row. What it sends is stored, and wakes nobody. "
            f"To go on, send it a message or use `moot session resume {shell_word(sender.name)}`.",
        )
    return Hop(chain, may_wake=False)
