"""`moot mcp` in each real agent CLI, with the settings that the manual gives."""

import json
import re
from pathlib import Path

import pytest

from tests.docs.pages import blocks, page, rows, spans

from .model import decide, use

_MANUAL = page("mcp.md")
[_JSON], [_TOML] = blocks(_MANUAL, "json"), blocks(_MANUAL, "toml")


def _permission(agent):
    [cell] = [row[-1] for row in rows(_MANUAL) if row[0] == agent]
    return spans(cell)[0]


def _set_up_claude(_user, project):
    (project / ".mcp.json").write_text(_JSON)
    (project / ".claude").mkdir()
    (project / ".claude" / "settings.json").write_text(_permission("Claude Code"))


def _set_up_codex(user, _project):
    with open(user / ".codex" / "config.toml", "a") as config:
        config.write(_TOML + _permission("Codex"))


def _set_up_gemini(user, _project):
    path = user / ".gemini" / "settings.json"
    settings = json.loads(path.read_text()) | json.loads(_JSON)
    settings["mcpServers"]["moot"] |= json.loads(_permission("Gemini CLI"))
    path.write_text(json.dumps(settings))


@pytest.mark.parametrize(
    ("agent", "set_up", "tool"),
    [
        ("claude", _set_up_claude, "mcp__moot__msg_respond"),
        ("codex", _set_up_codex, "mcp__moot.msg_respond"),
        ("gemini", _set_up_gemini, "mcp_moot_msg_respond"),
    ],
)
def test_an_agent_answers_a_request_through_mcp(moot, model, agent, set_up, tool):
    def respond(request):
        return use(tool, id=re.findall(r"req_\w+", request.text)[-1], body="Yes")

    set_up(Path(moot.env["HOME"]), moot.folder)
    model.script(agent, decide(respond))
    moot("session", "new", "worker", "--agent", agent)
    assert moot.session("asker")("msg", "request", "worker", "Safe?").json["answer"] == "Yes"
