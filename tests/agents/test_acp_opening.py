"""Real ACP agents log in with an API key, and say when they have lost a conversation."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.waiting import eventually

from .model import decide, fail, say
from .peers import each_peer
from .test_acp import at_rest, start

CONVERSATIONS = {
    "gemini": ".gemini/tmp",
    "opencode": ".local/share/opencode",
    "claude": ".claude/projects",
    "codex": ".codex/sessions",
}


def start_and_let_it_cool(moot, agent):
    operator = start(moot, agent, "--prompt", "first-note", keep_warm="10ms")
    at_rest(moot, operator, runs=1)
    eventually(lambda: len(moot.processes()) == 1)
    return operator


@pytest.mark.parametrize("agent", ["codex"])
def test_codex_logs_in_with_the_key_in_its_environment_and_takes_a_newer_one(moot, model, agent):
    config = Path(moot.env["HOME"], ".codex", "config.toml")
    own_provider = (
        f'openai_base_url = "{model.url}/v1"\nfeatures.enable_request_compression = false'
    )
    config.write_text(config.read_text().replace('model_provider = "mock"', own_provider))
    moot.env["OPENAI_API_KEY"] = "first-dummy-key"
    operator = start_and_let_it_cool(moot, agent)
    assert "Bearer first-dummy-key" in model.requests[agent][-1].headers

    model.otherwise = decide(lambda r: say("Done.") if "second-dummy" in r.headers else fail(401))
    moot.with_env(OPENAI_API_KEY="second-dummy-key")("session", "resume", "worker", "second-note")
    at_rest(moot, operator, runs=2)
    assert operator.session("worker").runs == 2
    assert "Bearer second-dummy-key" in model.requests[agent][-1].headers


@pytest.mark.parametrize("agent", ["gemini"])
def test_geminis_own_login_is_not_replaced(moot, model, agent):
    path = Path(moot.env["HOME"], ".gemini", "settings.json")
    login = {"auth": {"selectedType": "vertex-ai"}}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"security": login}))
    credentials = path.with_name("oauth_creds.json")
    credentials.write_text("{}")
    operator = start(moot, agent, "--prompt", "first-note")
    eventually(
        lambda: operator.session("worker").provider_error or model.texts(agent),
        timeout=120,
    )
    assert (json.loads(path.read_text())["security"], credentials.exists()) == (login, True)


@each_peer
def test_a_conversation_that_was_deleted_is_replaced(moot, model, agent):
    operator = start_and_let_it_cool(moot, agent)
    shutil.rmtree(Path(moot.env["HOME"], CONVERSATIONS[agent]))
    operator.send("worker", "second-note")
    at_rest(moot, operator, runs=2)
    text = model.texts(agent)[-1]
    assert ["first-note" in text, "second-note" in text, "moot carries" in text] == [
        False,
        True,
        True,
    ]
