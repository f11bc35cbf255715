"""What the first release left behind: the work of its `moot hooks install`, and its tokens."""

import hashlib
import json
import os
from pathlib import Path

from moot.cli.agents.settings import RULES, additions_for

_FILES = {
    "claude": (".claude/settings.json", None),
    "codex": (".codex/hooks.json", ".codex/rules/moot.rules"),
    "gemini": (".gemini/settings.json", ".gemini/policies/moot.toml"),
}


def install(project, agent, home=None):
    """Returns the path of the settings file."""
    name, rules = _FILES[agent]
    path = project / name
    before = path.read_bytes().decode() if path.exists() else None
    settings = json.loads(before or "{}")
    for (*parents, key), entries in additions_for(agent, user=False).items():
        holder = settings.setdefault(parents[0], {}) if parents else settings
        present = holder.setdefault(key, [])
        present += [entry for entry in entries if entry not in present]
        if parents == ["hooks"]:
            for hook, flag in zip(present[-1]["hooks"], ["", " --pager"], strict=False):
                hook["command"] = f"moot hook {agent}{flag}"
    _write(path, json.dumps(settings, indent=2, ensure_ascii=False) + "\n")
    copy = hashlib.sha256(bytes(path.resolve())).hexdigest()[:32]
    home = Path(home or os.environ["MOOT_HOME"])
    home.mkdir(mode=0o700, exist_ok=True)
    _write(home / "settings-before-hooks" / copy, json.dumps(before))
    if rules:
        _write(project / rules, RULES[agent])
    return path


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


# What that release made of these files, for a browser and for `lead` of the stored format 1.
SECRETS = {"operator.token": "1" * 64, "secret": "2" * 64, "browser.secret": "3" * 64}
BROWSER_TOKEN = "web.4002592000.fcb4174bc4a2b7b4edc3e6467ab1f9fdfe653358"
LEAD_TOKEN = (
    "32366663353132382d366530302d343538382d626238372d313862646135633035643165"
    ".4b0ef008170d21cca800d909d793fb7567724574"
)
