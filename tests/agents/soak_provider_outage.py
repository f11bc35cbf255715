"""A provider that stays down until moot tells the person, which takes over eight minutes."""

import json
import re

import pytest

from moot.actors.base.backoff import PROVIDER_ERROR
from tests.support.waiting import TIMEOUT, eventually

from .model import fail
from .test_failure_kinds import WORDS, assert_it_tells

AGENTS = [agent for agent, words in WORDS.items() if "provider" in words]
SECONDS_UNTIL_TOLD = sum(PROVIDER_ERROR[:5])


@pytest.mark.timeout(2 * SECONDS_UNTIL_TOLD)
def test_a_lasting_outage_is_told_in_the_agents_words_and_costs_no_attempt(moot, model):
    model.otherwise = fail(500)
    alerts = moot.folder.parent / "alerts"
    alerts.touch()
    moot.configure(f'alerts = {{ command = ["sh", "-c", "cat >> {alerts}"], delay = "3s" }}')
    for agent in AGENTS:
        moot("queue", "create", agent, "--agent", agent, "--no-worktree", "--attempts", "1")
        moot("queue", "add", agent, "Meet an outage")

    def alerted():
        sent = map(json.loads, alerts.read_text().split("\n")[:-1])
        entries = [entry for each in sent for entry in each["body"].split("\n\n")]
        found = {agent: e for agent in AGENTS for e in entries if f"queue resume {agent}" in e}
        return len(found) == len(AGENTS) and found

    alert = eventually(alerted, timeout=SECONDS_UNTIL_TOLD + 5 * TIMEOUT)
    status = re.split(r"\n  (?=\S)", moot.text("status", code=None).out)
    for agent in AGENTS:
        words, command = WORDS[agent]["provider"], f"moot queue resume {agent}"
        [entry] = [each for each in status if each.startswith("provider-error") and command in each]
        assert_it_tells(entry, words, command)
        assert_it_tells(alert[agent], words, command)
        [task] = moot.client().queue(agent).tasks
        assert (task.state, task.attempts) == ("waiting", 0)
