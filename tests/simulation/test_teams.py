"""The simulation of several queues at once, and the bugs that it has to catch."""

from unittest.mock import patch

import pytest

from moot.actors.queues.cancelled_takes import Takes
from moot.actors.queues.circular_waits import CircularWaitSearch
from moot.storage.usage import Meters

from .catching import STEPS, assert_is_caught, assert_seeds_pass
from .planted import Bug
from .teams import simulate_teams


@pytest.mark.slow
def test_every_promise_holds_under_faults():
    assert_seeds_pass(simulate_teams, range(10), "--teams")


def test_a_seed_replays_exactly():
    assert simulate_teams(3, STEPS).trace == simulate_teams(3, STEPS).trace


def no_worker_is_added_to_break_a_circle():
    return patch.object(CircularWaitSearch, "starved_task", lambda _: None)


def nobody_is_told_of_a_circle():
    return patch.object(CircularWaitSearch, "notice_step", lambda _: None)


def a_cancelled_take_keeps_its_task():
    return patch.object(Takes, "undo_soon", lambda *_: None)


def a_spent_budget_always_has_the_same_id():
    return patch.object(Meters, "_new_id", lambda _: "")


PLANTED = [
    Bug(no_worker_is_added_to_break_a_circle, breaks=6, likely_seed=2),
    Bug(nobody_is_told_of_a_circle, breaks=6, likely_seed=2),
    Bug(a_cancelled_take_keeps_its_task, breaks=5, likely_seed=5),
    Bug(a_spent_budget_always_has_the_same_id, breaks=6),
]


@pytest.mark.parametrize("bug", PLANTED, ids=lambda bug: bug.plant.__name__)
@pytest.mark.slow
def test_a_planted_bug_is_caught(bug):
    assert_is_caught(bug, simulate_teams, tries=200)
