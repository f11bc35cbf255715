"""Mail that is on its way to a reader. Nobody else is shown it, and it is not read until acked.

Claims are kept apart from the sessions' actors, so that they outlast a crash of one.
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
    reader_is_gone: IsGone | None  # None for a hold, which belongs to the agent's turn
    expires: float


class Claimed(NamedTuple):
    """Mail that is hidden until a connection closes, and mail hidden until the turn ends."""

    by_connections: list[Mark]
    by_holds: list[Mark]


class Claims:
    """`on_claim` hears of each session whose mail is claimed."""

    def __init__(self, on_claim: Callable[[str], None]) -> None:
        self._on_claim = on_claim
        self._by_owner: dict[str, list[_Claim]] = {}
        self._now = trio.lowlevel.current_clock().current_time

    def add(
        self,
        owner: str,
        marks: tuple[Mark, ...],
        reader_is_gone: IsGone | None,
        seconds: float = _CLAIM_SECONDS,
    ) -> None:
        if marks:
            claim = _Claim(marks, reader_is_gone, self._now() + seconds)
            self._by_owner.setdefault(owner, []).append(claim)
            self._on_claim(owner)

    def release(self, owner: str, marks: tuple[Mark, ...]) -> None:
        self._keep(owner, lambda claim: claim.marks != marks)

    def hold(self, owner: str, marks: tuple[Mark, ...], *, lasting: bool) -> None:
        self.release(owner, marks)
        self.add(owner, marks, None, math.inf if lasting else _CLAIM_SECONDS)

    def end_holds(self, owner: str, *, lasting: bool | None = None) -> None:
        """Ends the lasting holds, or the others, or by default both."""
        self._keep(
            owner,
            lambda claim: (
                claim.reader_is_gone is not None or lasting not in (None, claim.expires == math.inf)
            ),
        )

    def of(self, owner: str) -> Claimed:
        self._keep(owner, self._stands)
        claims = self._by_owner.get(owner, ())
        return Claimed(
            [mark for claim in claims if claim.reader_is_gone for mark in claim.marks],
            [mark for claim in claims if not claim.reader_is_gone for mark in claim.marks],
        )

    def claimed_marks(self, owner: str) -> list[Mark]:
        """It changes nothing and needs no Trio, so a transaction may call it from its thread."""
        claims = tuple(self._by_owner.get(owner, ()))
        return [mark for claim in claims if self._stands(claim) for mark in claim.marks]

    def next_expiry(self, owner: str) -> float:
        """On Trio's clock."""
        return min((claim.expires for claim in self._by_owner.get(owner, ())), default=math.inf)

    def _keep(self, owner: str, stands: Callable[[_Claim], bool]) -> None:
        if left := list(filter(stands, self._by_owner.get(owner, ()))):
            self._by_owner[owner] = left
        else:
            self._by_owner.pop(owner, None)

    def _stands(self, claim: _Claim) -> bool:
        is_gone = claim.reader_is_gone and claim.reader_is_gone()
        return claim.expires > self._now() and not is_gone
