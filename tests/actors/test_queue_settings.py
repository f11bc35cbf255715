"""A queue's settings: its list of agents, and what `queue.set` and `queue.resume` change."""

import pytest

from moot.actors.runtime.opening import services_of
from moot.storage.queues import Agent
from tests.support.helpers import refused

from .workers import Workers


@pytest.fixture
def agents():
    return Workers()


async def agents_of(runtime):
    def read(store):
        template = store.queues.template("q")
        return [Agent(template.agent, template.model), *store.queues.get("q").fallbacks]

    return await services_of(runtime).storage.read(read)


@pytest.mark.parametrize(
    ("agent", "model", "expected"),
    [
        ("claude, codex", "", [("claude", ""), ("codex", "")]),
        ("claude,codex", "opus", [("claude", "opus"), ("codex", "")]),
        ("claude,codex", ",gpt-5", [("claude", ""), ("codex", "gpt-5")]),
        ("claude,claude", "opus,sonnet", [("claude", "opus"), ("claude", "sonnet")]),
        ("claude", "router,model", [("claude", "router,model")]),
    ],
)
async def test_each_agent_of_a_list_gets_its_own_model(runtime, agent, model, expected):
    await runtime.create_queue("q", agent=agent, model=model)
    assert await agents_of(runtime) == [Agent(*pair) for pair in expected]


@pytest.mark.parametrize(
    ("code", "settings"),
    [
        ("unknown-agent", {"agent": "claude,codx"}),
        ("invalid", {"agent": "claude,"}),
        ("invalid", {"agent": "claude,claude"}),
        ("invalid", {"agent": "claude,codex", "model": "a,b,c"}),
        ("invalid", {"agent": "claude,codex", "model": "a,--yolo"}),
        ("invalid", {"agent": "claude,gemini", "approvals": "ask"}),
    ],
)
async def test_every_agent_of_a_list_is_checked(runtime, code, settings):
    with refused(code):
        await runtime.create_queue("q", **settings)
