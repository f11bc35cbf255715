"""Hands a Page to a headless command, so that an agent CLI takes none of it for its own syntax.

Each CLI attaches the files or skills that its prompt mentions, and asks nobody first. None of the
ways around that below needs a hook, so they also hold where hooks are switched off.
"""

import json
import os
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ...actors.base.profiles import PROMPT_SYNTAX
from ..agents.files import write_if_changed
from ..agents.settings import Environment, users_folder
from ..output.toml import as_toml

_AGENT_AS_A_PROGRAM = (
    r"(?:^|[;&|(`\n]|\s-l?c\s)\s*"  # where a command begins
    r"(?:(?:exec|env|timeout|nice|nohup|npx|then|do|[A-Za-z_]\w*=\S*|[-\d]\S*)\s+)*"
    r"(?:\S*/)?(claude|codex|gemini)(?:-code|-cli)?(?:@\S+)?(?![^\s;)])"
)
_AGENTS_HOOKS = r"\{hooks:(claude|codex|gemini)\}"
_CLAUDE_FLAGS_WITH_A_VALUE = {
    *("--settings", "--output-format", "--resume", "--session-id", "--model", "--effort"),
    *("--permission-mode", "--allowedTools", "--disallowedTools", "--add-dir", "--mcp-config"),
    *("--system-prompt", "--append-system-prompt", "--max-turns", "--max-budget-usd", "--agent"),
}
_GEMINI_COMMAND = "moot-page"
_GEMINI_COMMAND_FILE = """\
description = "Used by moot to pass mail on as plain text"
prompt = "Mail has arrived."
"""
_CODEX_SKILL_NAME = r"\$([A-Za-z0-9_:-]+)"
_CODEX_SKILL_LINK = r"\]\s*\(\s*(?:skill://)?(/[^)]*?)\s*\)"
_CODEX_PLUGIN_LINK = r"(\]\s*\(\s*(?:plugin|app|mcp):)//"


class Handover(NamedTuple):
    """The command to run, what it gets on stdin, and any variables that it needs."""

    command: list[str]
    stdin: str
    env: dict[str, str]


def agent_cli_of(command: Sequence[str]) -> str:
    """The agent CLI that a command runs, also through `env`, `npx` or `sh -c`. Else empty."""
    line = " ".join([*map(os.path.basename, command[:1]), *command[1:]])
    found = re.search(_AGENT_AS_A_PROGRAM, line) or re.search(_AGENTS_HOOKS, line)
    return found[1] if found else ""


def hand_over(page: str, agent: str, command: list[str], env: Environment) -> Handover:
    """A Page that holds none of a CLI's syntax needs no care, and nor does any other command."""
    if agent == "claude" and _can_take_json(command):
        return _as_a_verbatim_message(page, command)
    has_syntax = {cli for cli, syntax in PROMPT_SYNTAX.items() if re.search(syntax, page)}
    if agent == "codex" and agent in has_syntax:
        return _with_its_skills_off(page, command)
    if agent == "gemini" and agent in has_syntax:
        return _after_a_custom_command(page, command, env)
    if agent in ("claude", "") and "claude" in has_syntax:
        # This reaches even a Claude Code that a script starts, but it also hides its skills.
        return Handover(command, page, {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"})
    return Handover(command, page, {})


def arguments_begin(agent: str, command: Sequence[str]) -> int:
    """The place after the CLI's name. It is 0 if a shell or a script starts the CLI."""
    names = [os.path.basename(word) for word in command]
    return names.index(agent) + 1 if agent in names else 0


def _can_take_json(command: Sequence[str]) -> bool:
    """Claude Code reads JSON only if it prints JSON. A prompt of the user's own needs text."""
    arguments = command[arguments_begin("claude", command) or len(command) :]
    flags = " ".join(arguments)
    may_have_a_prompt = any(
        not word.startswith("-") and before not in _CLAUDE_FLAGS_WITH_A_VALUE
        for before, word in pairwise(["", *arguments])
    )
    prints_json = re.search(r"--output-format[ =]stream-json", flags) is not None
    return prints_json and "--input-format" not in flags and not may_have_a_prompt


def _as_a_verbatim_message(page: str, command: list[str]) -> Handover:
    message = {"role": "user", "content": page}
    line = json.dumps({"type": "user", "message": message, "client_composed": True})
    return Handover([*command, "--input-format", "stream-json"], f"{line}\n", {})


def _with_its_skills_off(page: str, command: list[str]) -> Handover:
    """Codex has no verbatim prompt, but it does not attach a skill that is off for this run."""
    page = re.sub(_CODEX_PLUGIN_LINK, r"\1\\//", page)
    place = arguments_begin("codex", command)
    if not place or any("skills.config" in word for word in command):
        return Handover(command, re.sub(_CODEX_SKILL_NAME, r"$\\\1", page), {})
    skills = [{"name": name} for name in sorted(set(re.findall(_CODEX_SKILL_NAME, page)))]
    skills += [{"path": path} for path in sorted(set(re.findall(_CODEX_SKILL_LINK, page)))]
    setting = f"skills.config={as_toml([skill | {'enabled': False} for skill in skills])}"
    # Settings after a subcommand replace those before it, so this one joins the last of them.
    settings = [at for at, word in enumerate(command) if re.match(r"-c|--config\b", word)]
    place = max([place, *settings])
    return Handover([*command[:place], "-c", setting, *command[place:]], page, {})


def _after_a_custom_command(page: str, command: list[str], env: Environment) -> Handover:
    """Gemini passes on what follows a custom command untouched, if its prompt starts with one."""
    if not arguments_begin("gemini", command):
        return Handover(command, page.replace("@", r"\@"), {})
    path = os.path.join(users_folder("gemini", env), "commands", f"{_GEMINI_COMMAND}.toml")
    write_if_changed(path, _GEMINI_COMMAND_FILE)
    return Handover(command, f"/{_GEMINI_COMMAND}\n{page}", {})
