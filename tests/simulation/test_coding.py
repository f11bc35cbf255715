"""The simulation of a coding queue, and the bugs that it has to catch."""

from unittest.mock import patch

import pytest
from attrs import evolve

from moot.actors.queues import job_results, landing
from moot.actors.queues.slots import enter_stage

from .catching import STEPS, assert_is_caught, assert_seeds_pass
from .coding import simulate_coding
from .planted import Bug


@pytest.mark.parametrize("first", [0, 10])
@pytest.mark.slow
def test_every_promise_holds_under_faults(first):
    assert_seeds_pass(simulate_coding, range(first, first + 10), "--coding")


def test_a_seed_replays_exactly():
    assert simulate_coding(3, STEPS).trace == simulate_coding(3, STEPS).trace


def a_landing_in_doubt_starts_over():
    retry = job_results._retry_or_fail

    def reset(store, context, queue, slot, task, result):
        if slot.stage == "landing":
            return enter_stage(store, queue, slot, evolve(slot, stage="queued"))
        return retry(store, context, queue, slot, task, result)

    return patch.object(job_results, "_retry_or_fail", reset)


def a_change_is_checked_only_on_its_first_parent():
    applied, seen = job_results._after_apply, set()

    def trusting(store, queue, slot, task, result):
        if task.work.saved in seen:
            queue = evolve(queue, workspace=evolve(queue.workspace, check=""))
        seen.add(task.work.saved)
        applied(store, queue, slot, task, result)

    return patch.object(job_results, "_after_apply", trusting)


def a_task_is_blamed_for_a_change_ahead_of_it():
    step = landing._step_in_line

    def hasty(store, context, queue, line):
        for slot in line:
            if slot.stage == "rejected":
                return lambda: landing.act_on_rejection(store, context, queue, slot)
        return step(store, context, queue, line)

    return patch.object(landing, "_step_in_line", hasty)


def mail_wakes_a_worker_during_its_check():
    return patch("moot.actors.wakes.decision._has_its_slot", lambda *_: True)


PLANTED = [
    Bug(a_landing_in_doubt_starts_over, breaks=2, needs=["runs"], likely_seed=12),
    Bug(a_change_is_checked_only_on_its_first_parent, breaks=8, likely_seed=3),
    Bug(a_task_is_blamed_for_a_change_ahead_of_it, breaks=8, likely_seed=4),
    Bug(mail_wakes_a_worker_during_its_check, breaks=5, likely_seed=1),
]


@pytest.mark.parametrize("bug", PLANTED, ids=lambda bug: bug.plant.__name__)
@pytest.mark.slow
def test_a_planted_bug_is_caught(bug):
    assert_is_caught(bug, simulate_coding, tries=200)
