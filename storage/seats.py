"""Finds the leader's seat of a shared database, with its engine."""

from .leaders import Seat
from .opening import check_for_the_driver
from .secrets import KeySource


def seat_at(url: str, key: KeySource, machine: str) -> Seat:
    check_for_the_driver()
    from .postgres.leadership import PostgresSeat

    return PostgresSeat(url, key, machine)
