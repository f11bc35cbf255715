"""Here the `moot` fixture's shell has the pinned agent CLIs, set up to use the mock model."""

import json
import os
import shlex
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.cli.terminal.rig import Tmux
from tests.support.needs import need
from tests.support.shell import MOOT, Shell
from tests.support.waiting import eventually

from .install import ACP_BIN, BIN
from .keyboard import PROMPTS, enter
from .model import say, serve_model

_DUMMY_KEY = "a-dummy-key-for-the-mock-model"


@pytest.fixture(scope="session", autouse=True)
def _offline():
    if [name for _, name in socket.if_nameindex()] != ["lo"] or "HOME" in os.environ:
        pytest.exit("Run these tests with `make test-agents`, which keeps them offline.", 2)


@pytest.fixture
def model():
    with serve_model() as model:
        yield model


@pytest.fixture
def moot(tmp_path, model):
    """Its commands run in `moot.folder`, a project that all the agents trust."""
    user, project, temporary = (tmp_path / name for name in ("user", "project", "tmp"))
    temporary.mkdir()  # Codex refuses a home that is inside the folder for temporary files
    subprocess.run(["git", "init", "--quiet", project], check=True)
    shell = Shell(tmp_path)
    shell.folder = project
    path = os.pathsep.join([str(BIN), str(ACP_BIN), shell.env["PATH"]])
    shell.env |= {"HOME": str(user), "PATH": path, "TMPDIR": str(temporary)}
    _write(user / ".profile", f"PATH={shlex.quote(path)}\n")  # Codex uses a login shell
    for set_up in (_set_up_claude, _set_up_codex, _set_up_gemini, _set_up_opencode):
        shell.env |= set_up(user, project, model.url)
    yield shell
    shell.close()


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _set_up_claude(user, project, url):
    answers_to_first_questions = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [_DUMMY_KEY[-20:]], "rejected": []},
        "projects": {str(project): {"hasTrustDialogAccepted": True}},
    }
    _write(user / ".claude.json", json.dumps(answers_to_first_questions))
    return {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": _DUMMY_KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_TELEMETRY": "1",
    }


def _set_up_codex(user, project, url):
    config = f"""\
model = "mock"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0

[projects."{project}"]
trust_level = "trusted"
"""
    _write(user / ".codex" / "config.toml", config)
    return {"MOCK_API_KEY": _DUMMY_KEY}


def _set_up_gemini(user, project, url):
    settings = {
        "general": {"enableAutoUpdate": False, "maxAttempts": 1},
        "model": {"name": "gemini-2.5-flash"},
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "telemetry": {"enabled": False},
    }
    _write(user / ".gemini" / "settings.json", json.dumps(settings))
    return {
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_API_KEY": _DUMMY_KEY,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    }


def _set_up_opencode(user, project, url):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": _DUMMY_KEY},
        "models": {"mock": {}, "other": {}},
    }
    config = {"provider": {"mock": provider}, "model": "mock/mock"}
    _write(user / ".config" / "opencode" / "opencode.json", json.dumps(config))
    offline = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    return {f"OPENCODE_DISABLE_{feature}": "true" for feature in offline}


@pytest.fixture
def in_tmux(moot):
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        yield lambda *args: Tmux(need("tmux"), moot, f"{short}/socket", MOOT, *args)


@pytest.fixture
def tmux(moot, model, in_tmux, agent):
    """The agent as the session `api`, idle after a first turn."""
    tmux = in_tmux("run", "--name", "api", "--", agent)
    tmux.wait_for(PROMPTS[agent])
    model.script(agent, say("Good morning to you."))
    enter(tmux, "good morning")
    tmux.wait_for("Good morning to you.")
    eventually(lambda: moot.client().session("api").state == "awaiting")
    yield tmux
    print(tmux.screen("-S", "-30"))  # pytest shows it if the test fails


@pytest.fixture
def _claude_asks_first(moot):
    settings = Path(moot.env["HOME"], ".claude", "settings.json")
    settings.parent.mkdir(exist_ok=True)
    settings.write_text('{"permissions": {"defaultMode": "default"}}')
