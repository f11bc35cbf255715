"""Gives each agent CLI `moot mcp`, with the settings that the manual gives."""

import json
from pathlib import Path

from tests.docs.pages import blocks, page, rows, spans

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


def set_up_mcp(moot, agent):
    set_up = {"claude": _set_up_claude, "codex": _set_up_codex, "gemini": _set_up_gemini}[agent]
    set_up(Path(moot.env["HOME"]), moot.folder)
