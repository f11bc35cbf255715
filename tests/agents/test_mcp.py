"""`moot mcp` in each real agent CLI, with the settings that the manual gives."""

import re

import pytest

from .mcp_settings import set_up_mcp
from .model import decide, use


@pytest.mark.parametrize(
    ("agent", "tool"),
    [
        ("claude", "mcp__moot__msg_respond"),
        ("codex", "mcp__moot.msg_respond"),
        ("gemini", "mcp_moot_msg_respond"),
    ],
)
def test_an_agent_answers_a_request_through_mcp(moot, model, agent, tool):
    def respond(request):
        return use(tool, id=re.findall(r"req_\w+", request.text)[-1], body="Yes")

    set_up_mcp(moot, agent)
    model.script(agent, decide(respond))
    moot("session", "new", "worker", "--agent", agent)
    assert moot.session("asker")("msg", "request", "worker", "Safe?").json["answer"] == "Yes"
