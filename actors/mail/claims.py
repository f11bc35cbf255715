"""Claims: the mail that is on its way to a reader, and is hidden from all others meanwhile.

A message is *unread* until its reader acks it, and then it is *read*. Only those two states are
stored. When moot hands unread mail to a reader, the mail is also *claimed*: it is on no other Page
and causes no wake. The reader writes the mail out, and acks it afterwards.

A claim ends without an ack when its connection closes, when a minute has passed, or when the daemon
stops. A hook that cannot yet know whether the model got the mail calls `page.hold`, which moves the
claim from the connection to the agent's turn. The mail in a run's prompt is claimed on the run's
row instead, and is read once the run has shown that it took the prompt in.

moot cannot tell a reader that died before writing the mail out from one that died just after. So
the mail of an ended claim is offered again: it may be shown twice, but it is never lost.

Claims are kept outside the sessions' actors, so that they outlast the crash of an actor.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import trio

from ...storage.records import Mark

IsGone = Callable[[], bool]

_CLAIM_SECONDS = 60


class _Claim(NamedTuple):
    marks: tuple[Mark, ...]
    reader_is_gone: IsGone | None  # None if the claim belongs to the agent's turn
    expires: float


class Claimed(NamedTuple):
    """Mail that is hidden until a connection closes, and mail hidden until the turn ends."""

    by_connections: list[Mark]
    by_holds: list[Mark]


class Claims:
    """The claims of each session, by its id. `on_claim` is called whenever one is added."""

    def __init__(self, on_claim: Callable[[str], None]) -> None:
        self._on_claim = on_claim
        self._by_owner: dict[str, list[_Claim]] = {}
        self._now = trio.lowlevel.current_clock().current_time

    def add(
        self, owner: str, marks: tuple[Mark, ...], is_gone: IsGone | None, lasting: bool = False
    ) -> None:
        """Claim mail until its reader `is_gone`, or with None until the agent's turn ends."""
        if marks:
            claim = _Claim(marks, is_gone, math.inf if lasting else self._now() + _CLAIM_SECONDS)
            self._by_owner.setdefault(owner, []).append(claim)
            self._on_claim(owner)

    def release(self, owner: str, marks: tuple[Mark, ...]) -> None:
        self._keep(owner, lambda claim: claim.marks != marks)

    def hold(self, owner: str, marks: tuple[Mark, ...], *, lasting: bool) -> None:
        """Move a claim from its connection to the agent's turn. A `lasting` one never expires."""
        self.release(owner, marks)
        self.add(owner, marks, None, lasting)

    def end_holds(self, owner: str, *, lasting: bool | None = None) -> None:
        """End the claims of the agent's turn: the lasting ones, the others, or by default both."""
        ending = (True, False) if lasting is None else (lasting,)
        self._keep(owner, lambda c: bool(c.reader_is_gone) or (c.expires == math.inf) not in ending)

    def of(self, owner: str) -> Claimed:
        """Drop a session's expired claims, and return the mail of the others."""
        self._keep(owner, self._is_valid)
        claims = self._by_owner.get(owner, ())
        return Claimed(
            [mark for claim in claims if claim.reader_is_gone for mark in claim.marks],
            [mark for claim in claims if not claim.reader_is_gone for mark in claim.marks],
        )

    def claimed_marks(self, owner: str) -> list[Mark]:
        """Return a session's claimed mail. A transaction may call this from its own thread."""
        claims = tuple(self._by_owner.get(owner, ()))
        return [mark for claim in claims if self._is_valid(claim) for mark in claim.marks]

    def next_expiry(self, owner: str) -> float:
        """Return when a session's first claim expires, on Trio's clock."""
        return min((claim.expires for claim in self._by_owner.get(owner, ())), default=math.inf)

    def _keep(self, owner: str, should_keep: Callable[[_Claim], bool]) -> None:
        if left := list(filter(should_keep, self._by_owner.get(owner, ()))):
            self._by_owner[owner] = left
        else:
            self._by_owner.pop(owner, None)

    def _is_valid(self, claim: _Claim) -> bool:
        is_gone = claim.reader_is_gone and claim.reader_is_gone()
        return claim.expires > self._now() and not is_gone
