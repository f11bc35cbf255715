"""The simulation of queues and timers, and the bugs that it has to catch."""

from unittest.mock import patch

import pytest

from moot.storage.tasks import Tasks
from moot.storage.timers import Timers

from .catching import STEPS, assert_is_caught, assert_seeds_pass
from .night import simulate_night
from .planted import Bug

SEEDS = 40


@pytest.mark.parametrize("first", range(0, SEEDS, 20))
@pytest.mark.slow_after_first
def test_every_promise_holds_under_faults(first):
    assert_seeds_pass(simulate_night, range(first, first + 20), "--queues")


def test_a_seed_replays_exactly():
    assert simulate_night(3, STEPS).trace == simulate_night(3, STEPS).trace


def a_task_is_handed_on_before_its_worker_has_gone():
    def next_dropped(tasks, queue):
        return next((task for task in tasks.list_held(queue) if task.dropped_for), None)

    return patch.object(Tasks, "next_dropped", next_dropped)


def the_rest_of_a_list_is_lost():
    reserve = Tasks.reserve

    def add_lists(tasks, lists):
        for listed in lists:
            reserve(tasks, listed.queue, -1)

    return patch.object(Tasks, "add_lists", add_lists)


def a_wait_does_not_see_that_nobody_is_left():
    return patch("moot.actors.api.methods.tasks.why_stuck", lambda *_: "")


def a_task_does_not_wait_for_what_it_comes_after():
    return patch.object(Tasks, "unmet_dependencies", lambda _, ids: dict.fromkeys(ids, ()))


def timers_fire_early():
    set_timer = Timers.set

    def hasty(timers, kind, key, seconds=0, detail=""):
        set_timer(timers, kind, key, seconds / 2, detail)

    return patch.object(Timers, "set", hasty)


def a_withdrawn_message_is_delivered():
    return patch("moot.actors.mail.scheduling.withdraw", lambda *_: None)


PLANTED = [
    Bug(a_task_is_handed_on_before_its_worker_has_gone, breaks=5, needs=["runs"], likely_seed=41),
    Bug(the_rest_of_a_list_is_lost, breaks=1, likely_seed=2),
    Bug(a_wait_does_not_see_that_nobody_is_left, breaks=6, likely_seed=7),
    Bug(a_task_does_not_wait_for_what_it_comes_after, breaks=3, likely_seed=2),
    Bug(timers_fire_early, breaks=3),
    Bug(a_withdrawn_message_is_delivered, breaks=2),
]


@pytest.mark.parametrize("bug", PLANTED, ids=lambda bug: bug.plant.__name__)
@pytest.mark.slow
def test_a_planted_bug_is_caught(bug):
    assert_is_caught(bug, simulate_night, tries=200)
