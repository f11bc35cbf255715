"""The simulation of failing agents, hosts and tasks, and the bugs that it has to catch."""

from unittest.mock import patch

import pytest

from moot.actors import Agent
from moot.actors.queues import attempts
from moot.actors.queues.suspensions import record_failure
from moot.actors.supervisor.failures import Failure

from .catching import assert_is_caught, assert_seeds_pass
from .planted import Bug
from .troubles import simulate_troubles


@pytest.mark.slow
def test_every_promise_holds_under_faults():
    assert_seeds_pass(simulate_troubles, [*range(8), 29, 287], "--troubles")


def a_task_pays_for_its_agents_failure():
    def blaming(*given):
        return record_failure(*given)._replace(is_excused=False)

    return patch.object(attempts, "record_failure", blaming)


def a_reset_time_is_ignored():
    delay = Failure.retry_delay
    return patch.object(Failure, "retry_delay", lambda f, *at: delay(f._replace(resets_at=0), *at))


def no_other_agent_takes_over():
    return patch("moot.actors.queues.workers.agents_of", lambda queue, template: [Agent("claude")])


PLANTED = [
    Bug(a_task_pays_for_its_agents_failure, breaks=9),
    Bug(a_reset_time_is_ignored, breaks=9, likely_seed=15),
    Bug(no_other_agent_takes_over, breaks=9, likely_seed=10),
]


@pytest.mark.parametrize("bug", PLANTED, ids=lambda bug: bug.plant.__name__)
@pytest.mark.slow
def test_a_planted_bug_is_caught(bug):
    assert_is_caught(bug, simulate_troubles, tries=100)
