"""The loop guard: counts the hops in a chain of wakes, and stops agents that wake each other.

The daemon's own mail never resets the count, or agents could loop for ever by way of it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ...storage.addresses import OPERATOR, SYSTEM, inbox_of, readable
from ...storage.project_names import in_text, project_of
from ...storage.records import DAEMON, Chain, Draft, Session
from ...storage.store import Store
from ..base.validation import in_command
from ..config.settings import Config


class Hop(NamedTuple):
    """A new message's place in a chain of wakes, and whether that is still within the limit."""

    chain: Chain
    may_wake: bool


def project_of_reader(store: Store, reader_name: str) -> str:
    """Return the project to write names for, in mail to a session or to the operator."""
    if reader_name == OPERATOR:  # whose one inbox is read from every project
        return store.projects.viewer_for_the_operator()
    return project_of(reader_name)


def send_system_message(store: Store, owner_id: str, *bodies: str, wakes: bool = True) -> None:
    """Write messages from the daemon to an inbox. They add no hop."""
    owner = None if owner_id == OPERATOR else store.sessions.get(owner_id)
    chain = Chain(owner.hops, owner.origin) if owner else Chain()
    inbox = inbox_of(owner_id)
    viewer = project_of_reader(store, owner.name if owner else OPERATOR)
    texts = [readable(body, viewer) for body in bodies]
    drafts = [Draft(inbox, text, DAEMON, no_reply=True, wakes=wakes, chain=chain) for text in texts]
    store.messages.append_all(drafts)


def next_hop(store: Store, config: Config, sender_id: str) -> Hop:
    """Return the chain of a message from this sender, and whether it may still wake anyone."""
    return next_hops(store, config, [sender_id])[sender_id]


def next_hops(store: Store, config: Config, sender_ids: Sequence[str]) -> dict[str, Hop]:
    sessions = store.sessions.get_all(set(sender_ids) - {OPERATOR, SYSTEM})
    hops = {id: hop_from(store, config, session) for id, session in sorted(sessions.items())}
    return dict.fromkeys(sender_ids, Hop(Chain(), may_wake=True)) | hops


def hop_from(store: Store, config: Config, sender: Session) -> Hop:
    """Return the next hop of a sender whose row is at hand. At the limit, tell the operator."""
    chain = Chain(sender.hops + 1, sender.origin)
    if not 0 < config.wake.max_hops < chain.hops:
        return Hop(chain, may_wake=True)
    if store.keys.claim((SYSTEM, f"loop {chain.origin}")):
        send_system_message(
            store,
            OPERATOR,
            f"The loop guard stopped {in_text(sender.name)}: agents had woken each other "
            f"{config.wake.max_hops} times in a row. What it sends is stored, and wakes nobody. "
            f"To go on, send it a message or use `moot session resume {in_command(sender.name)}`.",
        )
    return Hop(chain, may_wake=False)
