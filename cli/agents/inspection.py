"""Whether moot's hooks are installed, and would run."""

import os
import shutil
import tomllib
from collections.abc import Iterator
from typing import Any, NamedTuple

from .codex_trust import trust_records
from .events import AGENTS
from .files import read_text
from .installing import parse_settings
from .merging import has_our_hooks, with_moot
from .settings import RULES, additions_for, folder_of, rules_path, settings_path


class Installation(NamedTuple):
    """`problem` and `remedy` are sentences, and both are empty if all is well."""

    agent: str
    scope: str
    path: str
    installed: bool
    problem: str = ""
    remedy: str = ""


def installations() -> Iterator[Installation]:
    """One for each agent, for the project in the current folder and for the user."""
    return (inspect(agent, user=user) for agent in AGENTS for user in (False, True))


def inspect(agent: str, *, user: bool) -> Installation:
    path = settings_path(agent, user=user)
    place = agent, "user" if user else "project", path
    text = ""
    try:
        settings = parse_settings(text := read_text(path))
        is_complete = with_moot(settings, additions_for(agent, user=user)) == settings
        if agent in RULES:
            is_complete &= read_text(rules_path(agent, user=user)) == RULES[agent]
    except (OSError, ValueError) as error:
        installed = "moot hook" in (text or "")
        return Installation(*place, installed, f"Cannot read {path}: {error}.", "Mend the file.")
    if not has_our_hooks(settings):
        return Installation(*place, False)
    if not is_complete:
        again = f"Run `moot hooks install {agent}{' --user' * user}`."
        return Installation(*place, True, f"Some of moot's entries in {path} are missing.", again)
    return Installation(*place, True, *_obstacle(agent, path, settings))


def _obstacle(agent: str, path: str, settings: dict[str, Any]) -> tuple[str, str]:
    if not shutil.which("moot"):
        return "The hooks run `moot`, which is not on PATH.", "Add its folder to PATH."
    if settings.get("disableAllHooks"):
        return f"{path} switches all hooks off.", "Remove disableAllHooks from it."
    if agent == "codex" and not _codex_trusts(path, settings["hooks"]):
        return (
            "Codex skips the hooks until you trust them.",
            "Start `codex` and approve them when it asks, or under /hooks.",
        )
    return "", ""


def _codex_trusts(path: str, hooks: dict[str, Any]) -> bool:
    try:
        config = read_text(os.path.join(folder_of("codex", user=True), "config.toml")) or ""
        state = tomllib.loads(config.removeprefix("\ufeff")).get("hooks", {}).get("state", {})
        wanted = trust_records(path, hooks, "moot hook codex")
        return all(state.get(key, {}).get("trusted_hash") == wanted[key] for key in wanted)
    except (OSError, ValueError, AttributeError, TypeError):  # Codex cannot read them either
        return False
