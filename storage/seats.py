"""Finds the leader's seat of a shared database, with its engine."""

from .leaders import Seat
from .opening import check_for_the_driver


def seat_at(url: str) -> Seat:
    check_for_the_driver()
    from .postgres.leadership import PostgresSeat

    return PostgresSeat(url)
